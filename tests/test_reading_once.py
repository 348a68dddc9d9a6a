from pathlib import Path

import av
import pytest
from hypothesis import given
from hypothesis import strategies as st

import avreid
from avreid.config import load_settings
from avreid.conversation.extraction import EvidenceStore
from avreid.features import cache, file_jobs, store
from avreid.runtime.parallel import open_pool
from tests.helpers import EVERYONE, SMALL, pictures, voice, write_media

FILES = 14


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    """Two sets of clips, each of two people."""
    folder, images = tmp_path_factory.mktemp("clips"), pictures(seconds=1)
    for number in range(2 * FILES):
        path = folder / f"set{number // FILES}/p{number % 2}/{number}.mp4"
        path.parent.mkdir(parents=True, exist_ok=True)
        write_media(path, images, sound=voice(number % 2, 1, number), fps=5)
    return folder


@pytest.fixture
def reads(monkeypatch):
    """For each file, how many others had been hashed since it was, at each time it was opened."""
    hashed, gaps = [], {}
    file_digest, av_open = cache.file_digest, av.open

    def spy_on_hashing(path):
        hashed.append(path)
        return file_digest(path)

    def spy_on_opening(name, *arguments, **options):
        path = Path(name.removeprefix("file:"))
        assert hashed.count(path) == 1
        gaps.setdefault(path, []).append(len(hashed) - 1 - hashed.index(path))
        return av_open(name, *arguments, **options)

    monkeypatch.setattr(cache, "_SETTLED_NANOSECONDS", -1)
    monkeypatch.setattr(cache, "file_digest", spy_on_hashing)
    monkeypatch.setattr(av, "open", spy_on_opening)
    return gaps


@pytest.mark.parametrize("command", ["extract", "fit, then adapt-test", "conversations"])
def test_a_file_is_hashed_once_and_just_before_it_is_decoded(clips, reads, tmp_path, command):
    words = [*SMALL, *EVERYONE, "workers=1", "video.detector=frame", f"cache.dir={tmp_path / 'c'}"]
    if command == "extract":
        avreid.extract(clips / "set0", overrides=words)
    elif command == "conversations":
        EvidenceStore(load_settings(None, words)).extract(sorted(clips.glob("set0/*/*")))
    else:
        run = avreid.fit(clips / "set0", overrides=[*words, "segments.enrol=all"])
        avreid.adapt_test(run.folder, clips / "set1", methods=["base"], overrides=words[-3:])
    assert len(reads) == FILES * (2 if "fit" in command else 1)
    # Each is measured, heard and seen. Four jobs may wait, and two more files are measured ahead.
    assert min(map(len, reads.values())) >= 3
    assert max(map(max, reads.values())) <= 6


def test_large_files_are_measured_only_one_ahead(clips, monkeypatch):
    monkeypatch.setattr(file_jobs, "_BYTES_AHEAD", 100)
    waiting = ((path, path) for path in sorted(clips.glob("set0/*/*")))
    with open_pool(load_settings(None, ["workers=4"])) as pool:
        next(file_jobs.measure_ahead(str, waiting, pool, {}))
    assert len(list(waiting)) == FILES - 2


@given(files=st.integers(1, 9), segments=st.integers(2, 40).map(lambda half: 2 * half))
def test_two_workers_finish_at_about_the_same_time(files, segments):
    source = store._Source("video", Path("a.mp4"), None, "digest", "key")
    missing = [(source.path, {source: {(5.0 * n, 5.0 * n + 5) for n in range(segments)}})] * files
    loads = [0, 0]
    for _, jobs in store.FeatureStore(load_settings())._jobs(missing, files, len(loads)):
        for job in jobs:
            loads[loads.index(min(loads))] += len(job.spans)
    assert sum(loads) == files * segments
    assert max(loads) <= 1.1 * sum(loads) / 2 + 1
