import errno
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import avreid
from avreid.config import load_settings
from avreid.data.discovery import find_recordings
from avreid.errors import MediaError
from avreid.features.probing import probe_segments
from avreid.features.store import FeatureStore
from tests.helpers import pictures, voice, write_csv, write_media


@pytest.fixture
def data(media_data, tmp_path):
    for number, person in enumerate("ab", 1):
        (tmp_path / "data" / person).mkdir(parents=True)
        shutil.copy(
            media_data / f"studio/synthetic-{number}.mp4", tmp_path / "data" / person / "clip.mp4"
        )
    return tmp_path / "data"


def features(data, cache, *words):
    settings = load_settings(None, [f"cache.dir={cache}", *words])
    audio, video = FeatureStore(settings).load(
        *probe_segments(find_recordings(data, settings.data), settings)
    )
    return np.concatenate(audio), np.concatenate(video)


def same(first, second):
    return all(map(np.array_equal, first, second, strict=True))


def forbid_decoding(monkeypatch):
    monkeypatch.setattr("av.open", lambda *_, **__: pytest.fail("a file was opened"))


def test_a_second_run_decodes_nothing_even_after_a_move(data, tmp_path, monkeypatch):
    first = features(data, tmp_path / "cache")
    forbid_decoding(monkeypatch)
    assert same(features(data.rename(tmp_path / "moved"), tmp_path / "cache"), first)


@pytest.mark.parametrize(
    "word", ["video.fps=1", "video.detector=frame", "options.video_features.histogram.bins=8"]
)
def test_settings_that_matter_are_in_the_key(data, tmp_path, word):
    first = features(data, tmp_path / "cache")
    second = features(data, tmp_path / "cache", word)
    assert np.array_equal(first[0], second[0])
    assert not np.array_equal(first[1], second[1])


def test_features_do_not_depend_on_what_was_extracted_with_them(data, tmp_path):
    together = features(data, tmp_path / "one", "workers=1")
    features(data, tmp_path / "two", "segments.skip_start=15", "data.people=[b]")
    assert same(features(data, tmp_path / "two", "workers=5"), together)


def test_a_file_replaced_under_the_same_name_and_date_is_extracted_again(
    data, tmp_path, monkeypatch
):
    monkeypatch.setattr("avreid.features.cache._SETTLED_NANOSECONDS", -1)
    first, _ = features(data, tmp_path / "cache")
    dates = (data / "a/clip.mp4").stat()
    shutil.copyfile(data / "b/clip.mp4", data / "a/clip.mp4")
    os.utime(data / "a/clip.mp4", ns=(dates.st_atime_ns, dates.st_mtime_ns))
    assert np.array_equal(features(data, tmp_path / "cache")[0][:5], first[5:])


def test_damaged_entries_are_made_again(data, tmp_path):
    first = features(data, tmp_path / "cache")
    for number, entry in enumerate(sorted((tmp_path / "cache").rglob("*.npz"))):
        content = bytearray(entry.read_bytes())
        content[len(content) * 2 // 3] ^= 0xFF
        entry.write_bytes([b"", content[: len(content) // 2], content][number % 3])
    assert same(features(data, tmp_path / "cache"), first)


def test_two_users_of_one_cache(data, tmp_path):
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(features, [data] * 2, [tmp_path / "cache"] * 2)
    assert same(first, second)


def test_a_full_disk_leaves_no_partial_entry(data, tmp_path, monkeypatch):
    write = Path.write_bytes

    def fill_up(path, content):
        write(path, content[:10])
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", fill_up)
        with pytest.raises(OSError, match="No space left"):
            features(data, tmp_path / "cache")
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


def test_every_bad_file_is_named_and_the_others_work_is_kept(data, tmp_path, monkeypatch):
    (data / "a/cut.mp4").write_bytes((data / "a/clip.mp4").read_bytes()[:5000])
    (data / "b/empty.mov").touch()
    with pytest.raises(
        MediaError, match=r"(?s)2 files.*cut\.mp4: cut short.*empty\.mov: the file is empty"
    ):
        avreid.extract(data, overrides=[f"cache.dir={tmp_path / 'cache'}"])
    (data / "a/cut.mp4").unlink()
    (data / "b/empty.mov").unlink()
    forbid_decoding(monkeypatch)
    [coverage] = avreid.extract(data, overrides=[f"cache.dir={tmp_path / 'cache'}"])
    assert (coverage.enrol, coverage.test, coverage.audio, coverage.video) == (6, 4, 100, 100)


def test_a_separate_sound_file_and_given_boxes(tmp_path):
    joined = write_media(
        tmp_path / "joined.mkv", pictures(), sound=voice(), fps=5, audio_codec="pcm_f32le"
    )
    write_media(tmp_path / "mute.mkv", pictures(), fps=5)
    write_media(tmp_path / "sound.wav", sound=voice(), audio_codec="pcm_f32le")
    write_csv(tmp_path / "wall.csv", [("time", "x", "y", "width", "height"), (1.5, 0, 30, 40, 100)])
    rows = [
        (joined, "a", "", ""),
        ("mute.mkv", "a", "sound.wav", ""),
        (joined, "a", "", "wall.csv"),
    ]
    header = ("path", "person", "audio", "boxes")
    whole, apart, boxed = (
        features(write_csv(tmp_path / "m.csv", [header, row]), tmp_path / "c") for row in rows
    )
    assert same(whole, apart)
    assert (boxed[1].max(1) > 0.9).all()
    assert (whole[1].max(1) < 0.9).all()
