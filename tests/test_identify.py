"""`identify` and `diarize` on synthetic recordings, and the files that they write."""

import shutil
from pathlib import Path

import av
import numpy as np
import pandas as pd
import pytest

import avreid
from avreid.conversation.stages import Stages
from avreid.errors import MediaError, RunError, SettingsError
from avreid.reports.exports import lanes, rttm, unique_keys, webvtt
from tests.helpers import CALIBRATED, EVERYONE, SCRIPT, pictures, read_csv, voice, write_media


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != ".lock"}


def speakers(found, column="person"):
    """Who speaks longest in each of the script's turns."""
    rows = found.timeline[found.timeline["speaking"] == 1]
    shares = (rows["end"].clip(upper=end) - rows["start"].clip(start) for start, end, _ in SCRIPT)
    return [share.clip(0).groupby(rows[column]).sum().idxmax() for share in shares]


def test_everyone_in_view_and_who_speaks_when(media_run, talk, tmp_path):
    before = contents(media_run)
    found = avreid.identify(media_run, talk, tmp_path / "out", overrides=EVERYONE)
    assert speakers(found) == [f"synthetic-{speaker + 1}" for *_, speaker in SCRIPT]
    seen = found.people.set_index("person")["seconds_seen"]
    assert seen.to_dict() == pytest.approx(
        {"synthetic-1": 20, "synthetic-2": 20, "synthetic-3": 0}, abs=0.7
    )
    assert repr(found).startswith("Identified(1 recordings, 3 named, 0 strangers")
    assert list(read_csv(found.folder / "timeline.csv")[0]) == [
        *("path", "start", "end", "person", "confidence", "status", "seen", "heard"),
        *("stranger", "visible", "speaking"),
    ]

    faces = pd.read_csv(found.folder / "faces.csv")
    assert ",".join(faces) == "path,time,track,person,stranger,x,y,width,height,speaking"
    middles = (faces["x"] + faces["width"] / 2).groupby(faces["person"]).mean()
    assert middles.to_list() == pytest.approx([80, 240], abs=8)
    assert set(faces[faces["time"].between(1, 2) & (faces["speaking"] == 1)]["person"]) == {
        "synthetic-1"
    }

    turns = [line.split() for line in (found.folder / "timeline.rttm").read_text().splitlines()]
    assert {turn[1] for turn in turns} == {"a%20talk"}
    assert sum(float(turn[4]) for turn in turns) < 1.1 * sum(b - a for a, b, _ in SCRIPT)
    with av.open(str(found.folder / "subtitles/a talk.vtt")) as subtitles:
        assert sum(packet.size > 0 for packet in subtitles.demux()) >= len(SCRIPT)

    # The third speaker is never seen, so nothing is learned from their turns.
    audit = read_csv(found.folder / "audit.csv")
    assert {row["audio_taught"] for row in audit} - {""} == {"synthetic-1", "synthetic-2"}
    assert contents(media_run) == before


def test_strangers_keep_their_labels_from_file_to_file(talk, tmp_path):
    again = Path(shutil.copy(talk, tmp_path / "again.mp4"))
    found = avreid.diarize([talk, again], tmp_path / "out", config="paper", overrides=CALIBRATED)
    labels = speakers(found, "stranger")
    assert labels[:3] == labels[3:] and len(set(labels)) == 3
    assert found.people["stranger"].value_counts().to_dict() == dict.fromkeys(labels, 2)
    assert set(found.timeline["status"]) == {"unknown"} and not found.people["person"].any()


def test_diarize_refuses_features_that_cannot_tell_strangers_apart(talk, tmp_path):
    with pytest.raises(SettingsError, match="-c deep"):
        avreid.diarize(talk, tmp_path / "out", config="paper")


def test_a_second_pass_comes_from_the_cache(media_run, talk, tmp_path, monkeypatch):
    first = avreid.identify(media_run, talk, tmp_path / "first", overrides=EVERYONE)
    monkeypatch.setattr(Stages, "detect", None)
    second = avreid.identify(media_run, talk, tmp_path / "second", overrides=EVERYONE)
    pd.testing.assert_frame_equal(first.timeline, second.timeline)


def test_what_is_learned_is_kept_only_when_asked(media_run, talk, tmp_path):
    def steps(name, **options):
        found = avreid.identify(media_run, talk, tmp_path / name, overrides=EVERYONE, **options)
        return [int(row["step"]) for row in read_csv(found.folder / "audit.csv")]

    enrolled, first = contents(media_run), steps("first", save=True)
    assert steps("second")[0] == len(first) > 0
    assert steps("fresh", fresh=True) == first
    assert avreid.reset(media_run) == 1
    assert contents(media_run) == enrolled


def test_sound_alone_pictures_alone_nothing_and_an_unreadable_file(media_run, tmp_path):
    blank = [np.full((240, 320, 3), 150, np.uint8)] * 15
    files = [
        write_media(
            tmp_path / "call.wav", sound=voice(2, 5, condition="street"), audio_codec="pcm_s16le"
        ),
        tmp_path / "broken.mp4",
        write_media(tmp_path / "mute.mp4", pictures(1, 5) + blank, fps=5),
        write_media(tmp_path / "wall.mp4", blank, sound=np.zeros(48_000), fps=5),
    ]
    files[1].write_bytes(b"nonsense")
    with pytest.raises(MediaError, match=r"(?s)broken\.mp4.*results are in"):
        avreid.identify(media_run, files, tmp_path / "out", overrides=EVERYONE)
    rows = read_csv(tmp_path / "out/timeline.csv")
    assert [(Path(r["path"]).stem, r["status"], r["seen"], r["speaking"]) for r in rows] == [
        ("call", "named", "", "1"),
        ("mute", "named", "synthetic-2", "0"),
        ("mute", "nobody", "", "0"),
        ("wall", "nobody", "", "0"),
    ]
    assert [float(row["end"]) for row in rows] == pytest.approx([5, 5, 8, 3], abs=0.25)
    assert [row["path"] for row in read_csv(tmp_path / "out/unreadable.csv")] == [str(files[1])]
    assert "broken.mp4" in (tmp_path / "out/report.html").read_text(encoding="utf-8")


def test_what_decodes_is_used_and_the_rest_is_listed(media_run, tmp_path):
    whole = write_media(tmp_path / "whole.mkv", pictures(1, 20), fps=5, options={"g": "5"})
    cut = tmp_path / "cut.mkv"
    cut.write_bytes(whole.read_bytes()[: whole.stat().st_size // 2])
    for name in ("first", "cached"):
        found = avreid.identify(media_run, cut, tmp_path / name, overrides=EVERYONE)
        assert found.people["person"].to_list() == ["synthetic-2"]
        assert float(read_csv(found.folder / "damaged.csv")[-1]["end"]) == pytest.approx(20, abs=1)


def test_names_stay_text_in_rttm_and_subtitles():
    rows = [(3595, 3600, "<i>A</i> --> B", 1, 0), (3600, 3605, "<i>A</i> --> B", 0, 1)]
    timeline = pd.DataFrame(rows, columns=["start", "end", "person", "visible", "speaking"])
    timeline = timeline.assign(stranger="", status="named")
    assert list(rttm("a", lanes(timeline))) == [
        "SPEAKER a 1 3600.000 5.000 <NA> <NA> %3Ci>A%3C/i>%20-->%20B <NA> <NA>\n"
    ]
    assert "01:00:00.000 --> 01:00:05.000\n&lt;i&gt;A&lt;/i&gt; --&gt; B (heard)\n" in "".join(
        webvtt(timeline)
    )


@pytest.mark.parametrize(
    ("names", "keys"),
    [
        (["x/a.mp4", "y/b.mov"], ["a", "b"]),
        (["mon/a.mp4", "tue/../../b/A.mov"], ["card/mon/a", "b/A"]),
        (["mon/a.mp3", "mon/a.mp4", "tue/a.mp4"], ["mon/a.mp3", "mon/a.mp4", "tue/a.mp4"]),
    ],
)
def test_files_that_share_a_name_can_be_told_apart(tmp_path, names, keys):
    assert list(unique_keys([tmp_path / "card" / name for name in names]).values()) == keys


def test_overwriting_spares_a_video_that_was_put_beside_its_subtitles(media_run, tmp_path):
    calls = [write_media(tmp_path / name, sound=voice()) for name in ("~a.m4a", "~a.mp4")]
    for _ in range(2):
        found = avreid.identify(
            media_run, calls, tmp_path / "out", overwrite=True, overrides=EVERYONE
        )
    moved = Path(shutil.move(calls[1], found.folder / "subtitles"))
    with pytest.raises(RunError, match=r"did not write \(subtitles/~a\.mp4"):
        avreid.identify(media_run, calls[0], found.folder, overwrite=True, overrides=EVERYONE)
    assert moved.exists()
