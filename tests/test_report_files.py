"""What the conversation report holds, and the ELAN files beside it."""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pympi import Eaf

from avreid.conversation.extraction import Source
from avreid.data.discovery import media_files
from avreid.media.container import measure_duration
from avreid.media.sound import read_sound
from avreid.reports.doubts import Stretch, stretches
from avreid.reports.exports import Lane
from avreid.reports.samples import voice_samples
from tests.reporting import SIZE, film, write_output

TURNS = [(0.25, 1, '<Zoë> & "co"', 1, 1), (1.5, 2.5, "stranger-1", 0, 1)]


def test_elan_files_have_seen_and_heard_tiers_and_link_their_media(tmp_path):
    names = ("a é #1 100%.mp4", "bell\a.mp4")
    paths = [*(film(tmp_path / name, 3) for name in names), tmp_path / "camera"]
    sources = [Source(path, seconds=3, size=SIZE) for path in paths]
    folder = write_output(tmp_path / "out", sources, TURNS, "stranger-1")
    first, *others = (Eaf(folder / "elan" / f"{path.stem}.eaf") for path in paths)
    name = TURNS[0][2]
    assert {tier: first.get_annotation_data_for_tier(tier) for tier in first.get_tier_names()} == {
        f"{name} (heard)": [(250, 1000, name)],
        f"{name} (seen)": [],
        "stranger-1 (heard)": [(1500, 2500, "stranger-1")],
        "stranger-1 (seen)": [(0, 3000, "stranger-1")],
    }
    assert first.get_linked_files() == [
        {
            "MEDIA_URL": f"file://{paths[0]}",
            "RELATIVE_MEDIA_URL": f"../../{names[0]}",
            "MIME_TYPE": "video/mp4",
        }
    ]
    assert [other.get_linked_files() for other in others] == [[], []]


@pytest.mark.parametrize("pictures", [False, True])
def test_pictures_and_sound_are_stored_only_when_asked(tmp_path, pictures):
    source = Source(film(tmp_path / "a.mkv", 7), seconds=7, size=SIZE)
    folder = write_output(tmp_path / "out", [source], TURNS, "stranger-1", pictures=pictures)
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert len(re.findall(r"data:\w+/", page)) == pictures
    assert (folder / "copies").exists() == pictures
    assert media_files(tmp_path) == [source.path]
    if pictures:
        assert measure_duration(folder / "copies/a.mp4") == pytest.approx(7, abs=0.1)
        [sound] = read_sound(folder / "copies/a.mp4", [(4.5, 5.5)])
        assert sound.std() == pytest.approx(0.3 / 2**0.5, rel=0.1)


def test_results_are_kept_if_a_copy_cannot_be_made(tmp_path):
    (path := tmp_path / "a.mp4").write_bytes(b"replaced since it was read")
    source = Source(path, seconds=3, size=SIZE)
    folder = write_output(tmp_path / "out", [source], TURNS, "stranger-1", pictures=True)
    assert (folder / "report.html").exists() and not any((folder / "copies").iterdir())


@given(
    st.lists(st.tuples(st.floats(0.1, 9), st.floats(0, 1), st.floats(0, 1)), min_size=1),
    st.booleans(),
)
def test_a_turn_is_as_sure_as_its_name_and_its_speaker(parts, stranger):
    seconds, name, speaker = np.array(parts).T
    ends = seconds.cumsum()
    rows = pd.DataFrame({"start": ends - seconds, "end": ends, "probability": speaker})
    rows = rows.assign(confidence=name * speaker, speaking=1, stranger="stranger-1" * stranger)
    whole = [(0, ends[-1])]
    [turn] = stretches(Lane("a", whole, whole), rows, rows)
    expected = np.average((1 - name if stranger else name) * speaker, weights=seconds)
    assert (turn.kind, turn.sureness) == ("heard", pytest.approx(expected, abs=1e-6))


def test_a_voice_sample_leaves_out_other_voices():
    turns = [(0, 8, "a"), (0, 5, "b"), (20, 21, "b"), (30, 50, "c"), (31, 32, "d")]
    assert voice_samples([(Stretch(1, *turn, "heard"), 0) for turn in turns]) == {
        "a": (0, 5, 8),
        "b": (0, 20, 21),
        "c": (0, 32, 38),
        "d": (0, 31, 32),
    }
