from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from avreid.config.schema import Segments
from avreid.data.recording import Recording
from avreid.data.segments import Segment, cut, refuse_leaks, usable_span
from avreid.data.splits import assign_splits, release_held_back
from avreid.errors import DataError
from avreid.modality import Pair

starts, lengths, sizes = st.floats(0, 1e4), st.floats(0.01, 300), st.floats(0.5, 30)


@given(starts, lengths, sizes, st.booleans())
def test_segments_tile_their_span(start, length, seconds, keep_tail):
    spans = cut(start, start + length, seconds, keep_tail=keep_tail)
    assert spans[0][0] == pytest.approx(start, abs=1e-6)
    assert all(earlier[1] == later[0] for earlier, later in pairwise(spans))
    assert all(end - begin == pytest.approx(seconds, abs=1e-5) for begin, end in spans[:-1])
    assert -1e-6 <= start + length - spans[-1][1] <= (0.1001 if keep_tail else seconds)


@given(starts, lengths, sizes, st.integers(1, 5))
def test_the_first_segments_enrol_and_never_overlap_the_rest(start, length, seconds, count):
    recording = Recording(Path("a"), "a")
    spans = cut(start, start + length, seconds)
    segments = assign_splits((Segment(recording, *span, Pair("x", "x")) for span in spans), count)
    assert [s.split == "enrol" for s in segments] == [index < count for index in range(len(spans))]
    refuse_leaks(segments[:count], segments[count:])
    with pytest.raises(DataError, match="overlaps"):
        refuse_leaks(segments[:count], segments[:1])


@pytest.mark.parametrize(
    ("condition", "enrol", "tested"), [("away", 3, 1), ("away", "all", 4), ("all", 3, 4)]
)
def test_what_is_held_back_outside_the_enrolled_condition(condition, enrol, tested):
    home, other = (
        assign_splits(
            (Segment(Recording(Path(c), "a", c), *span, Pair(c, c)) for span in cut(0, 20, 5)),
            enrol,
        )
        for c in ("home", condition)
    )
    released = release_held_back(home + other, home[:3], enrol)
    assert released[:4] == home
    assert sum(segment.split == "test" for segment in released[4:]) == tested


def test_codec_padding_changes_no_count():
    assert [len(cut(0, duration, 5)) for duration in (14.97, 15.0, 15.06, 2.0)] == [3, 3, 3, 1]


def test_skips_apply_where_the_row_gives_no_time():
    skips = Segments(skip_start=8, skip_end=5)
    assert usable_span(Recording(Path("a")), 60, skips) == (8, 55)
    assert usable_span(Recording(Path("a"), start=1, end=59), 60, skips) == (1, 59)
    with pytest.raises(DataError, match="leave nothing"):
        usable_span(Recording(Path("a")), 10, skips)
    with pytest.raises(DataError, match=r"row 7\) lasts 60.0 s, but its end is 3900"):
        usable_span(Recording(Path("a"), end=3900, row=7), 60, skips)
