"""`score`, against worked examples and pyannote.metrics."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyannote.core import Annotation, Segment, Timeline
from pyannote.metrics.diarization import DiarizationErrorRate
from pyannote.metrics.identification import IdentificationErrorRate

import avreid
from avreid.conversation.tables import merged
from avreid.errors import DataError, RunError
from avreid.evaluation.diarization_error import Errors, Stretch, count_errors
from tests.helpers import write_csv

SPANS = st.lists(st.tuples(st.integers(0, 200), st.integers(1, 60)), max_size=4)
STRETCHES = st.dictionaries(st.sampled_from("abcd"), SPANS).map(
    lambda people: [
        Stretch(*span, label)
        for label, spans in people.items()
        for span in merged((start / 10, (start + length) / 10) for start, length in spans)
    ]
)


def annotation(stretches):
    turns = Annotation()
    for track, (start, end, label) in enumerate(stretches):
        turns[Segment(start, end), track] = label
    return turns


@given(truth=STRETCHES.filter(len), answer=STRETCHES)
def test_it_agrees_with_pyannote_metrics(truth, answer):
    ours = Errors(*np.sum(list(count_errors(truth, answer, "abcd").values()), 0))
    for metric, confusion in (
        (IdentificationErrorRate, ours.confusion),
        (DiarizationErrorRate, ours.diarization_confusion),
    ):
        theirs = metric(collar=0.5)(
            annotation(truth), annotation(answer), uem=Timeline([Segment(0, 30)]), detailed=True
        )
        parts = [theirs[key] for key in ("total", "missed detection", "false alarm", "confusion")]
        assert [*ours[:3], confusion] == pytest.approx(parts, abs=1e-6)


def test_a_stranger_may_stand_for_anyone_but_the_enrolled():
    truth = [Stretch(0, 10.5, "alice"), Stretch(20, 30.5, "visitor")]
    answer = [Stretch(0, 10.5, "stranger-1"), Stretch(20, 30.5, "stranger-2")]
    assert count_errors(truth, answer, {"alice"}) == {
        "alice": Errors(10, 0, 0, 10, 0),
        "visitor": Errors(10, 0, 0, 0, 0),
    }


@pytest.fixture
def out(tmp_path):
    """`=A b` is seen for 20 s and speaks for the first 5."""
    path = str(tmp_path / "clips/my day.mp4")
    header = ["path", "start", "end", "person", "status", "stranger", "visible", "speaking"]
    rows = [
        [path, 0, 5.25, "'=A b", "named", "", 1, 1],
        [path, 5.25, 20, "'=A b", "named", "", 1, 0],
    ]
    write_csv(tmp_path / "timeline.csv", [header, *rows])
    sources = {"enrolled": ["=A b"], "recordings": [{"path": path, "key": "my day"}]}
    (tmp_path / "sources.json").write_text(json.dumps(sources))
    return tmp_path


@pytest.mark.parametrize(
    "text",
    [
        "path,start,end,person,kind\nclips/my day.mp4,0,10.5,=A b,heard\n",
        "Path;Start;End;Person\nC:\\footage\\my day.mp4;0:00;10,5;=a B\nother.mp4;0;1;x\n",
        ";; a comment\nSPEAKER my%20day 1 0.0 10.5 <NA> <NA> =A%20b <NA> <NA>\n",
    ],
)
def test_truth_in_any_usual_form(out, text):
    (out / "truth").write_text(text)
    score = avreid.score(out, out / "truth")
    [row] = score.people.itertuples()
    assert (row.person, row.true_seconds, row.missed, row.confusion) == ("=A b", 10, 50, 0)
    assert repr(score) == "Score(heard: 50.0% identification error, 50.0% diarization error)"
    assert len(list(score.tables())) == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,start,end,person,kind\nmy day.mp4,0,1,a,smelt\n", "row 2: kind must be"),
        ("path,start,end,person\nmy day.mp4,2,1,a\n", "row 2: start and end"),
        ("SPEAKER day 1 0.0\n", "line 1: expected SPEAKER"),
        ("SPEAKER night 1 0 1 <NA> <NA> a\n", "is about night, but .* is about my day"),
    ],
)
def test_bad_truth_is_refused(out, text, message):
    (out / "truth").write_text(text)
    with pytest.raises(DataError, match=message):
        avreid.score(out, out / "truth")


def test_a_folder_that_is_no_output_is_refused(tmp_path):
    with pytest.raises(RunError, match=r"sources\.json"):
        avreid.score(tmp_path, tmp_path / "truth")
