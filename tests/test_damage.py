"""Damaged and joined files give what decodes, and say what does not."""

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import correlate, resample_poly

from avreid.config import load_settings
from avreid.errors import MediaError
from avreid.features.cache import Cache
from avreid.media.container import measure_duration
from avreid.media.damage import Damage
from avreid.media.pictures import read_frames, sample_times
from avreid.media.sound import read_sound
from tests.helpers import write_media
from tests.test_decoding import IMAGES, SHOWN, SPEECH, TIMES, number_of, numbers_at

GRAIN = np.random.default_rng(0).integers(0, 40, (100, 48, 128, 1), np.uint8)
GRAINY = list(np.array(IMAGES) + GRAIN)
KEY_EVERY_SECOND = {"x264-params": "keyint=25:scenecut=0"}


def read_all(path, fps=25):
    damage = Damage()
    duration = measure_duration(path, damage)
    numbers = list(map(number_of, read_frames(path, sample_times(0, duration, fps), 0, damage)))
    [sound] = read_sound(path, [(0, duration)], damage)
    return duration, numbers, sound, list(damage)


def speech_starts_at(sound, first=1, last=3):
    """When `sound` holds these seconds of the speech, counted back to the speech's start."""
    clean = SPEECH[int(first * 16000) : int(last * 16000)]
    lag = correlate(sound, clean, "valid").argmax()
    assert np.corrcoef(sound[lag : lag + len(clean)], clean)[0, 1] > 0.9
    return lag / 16000 - first


def without_packets(path, start, end):
    """An MPEG-TS file less the bytes from its video packet at `start` to the one at `end`."""
    with av.open(str(path)) as container:
        places = [packet.pos for packet in container.demux(video=0) if packet.size]
    content = path.read_bytes()
    first = places[int(25 * start)] + 188
    path.write_bytes(content[:first] + content[places[25 * end] if end else first + 7 * 188 :])


@pytest.mark.parametrize(
    ("name", "codec", "second_rate"),
    [
        ("a.mp3", "libmp3lame", 48000),
        ("a.mp3", "libmp3lame", 22050),
        ("a.aac", "aac", 22050),
        ("a.ts", "aac", 32000),
        ("a.opus", "libopus", 48000),
    ],
)
def test_sound_joined_end_to_end_even_at_another_rate(tmp_path, name, codec, second_rate):
    parts = [
        write_media(
            tmp_path / name, sound=resample_poly(SPEECH, rate, 16000), audio_codec=codec, rate=rate
        ).read_bytes()
        for rate in (48000, second_rate)
    ]
    (path := tmp_path / name).write_bytes(b"".join(parts))
    assert measure_duration(path) == pytest.approx(8, abs=0.2)
    first, second = read_sound(path, [(0, 4), (4, 8)])
    assert speech_starts_at(first) == pytest.approx(0, abs=0.05)
    assert speech_starts_at(second) == pytest.approx(0, abs=0.2)


@pytest.mark.parametrize("offset", [0, 5000])
def test_video_joined_end_to_end_plays_on_in_step_with_its_sound(tmp_path, offset):
    first = write_media(tmp_path / "a.mts", IMAGES, sound=SPEECH).read_bytes()
    options = {"output_ts_offset": str(offset)}
    path = write_media(tmp_path / "a.mts", IMAGES, sound=SPEECH, container_options=options)
    path.write_bytes(first + path.read_bytes())
    duration, _, sound, _ = read_all(path)
    assert duration == pytest.approx(8, abs=0.25)
    start = 4 + speech_starts_at(sound[64000:])
    frames = read_frames(path, [start + time for time in TIMES], damage=Damage())
    assert list(map(number_of, frames)) == pytest.approx(SHOWN, abs=1)


def test_sound_that_lacks_its_last_bytes(tmp_path):
    path = write_media(tmp_path / "a.aac", sound=SPEECH)
    with av.open(str(path)) as container:
        last = [packet for packet in container.demux() if packet.size > 150][-1]
    path.write_bytes(path.read_bytes()[: last.pos + last.size - 100])
    duration, _, sound, damage = read_all(path)
    assert speech_starts_at(sound) < 0.1
    assert damage and all(span.start > duration - 0.2 for span in damage)
    assert np.array_equal(next(read_sound(path, [(0, duration)])), sound)


def test_a_few_lost_packets_spoil_pictures_only_until_the_next_key_frame(tmp_path):
    path = write_media(tmp_path / "a.ts", GRAINY, options=KEY_EVERY_SECOND)
    without_packets(path, 1.5, None)
    _, numbers, _, damage = read_all(path)
    assert numbers[:30] + numbers[50:] == [*range(30), *range(50, 100)]
    [spoilt] = [span for span in damage if "picture" in span.cause]
    assert 1.2 < spoilt.start < 1.7 and spoilt.end == pytest.approx(2)
    with pytest.raises(MediaError, match=r"a\.ts: the picture is damaged at 1\.\d s"):
        numbers_at(path, [1.9])
    assert numbers_at(path, [0.5, 2.5]) == [12, 62]


@pytest.mark.parametrize("sound", [SPEECH, None])
def test_no_picture_stands_in_for_a_lost_stretch(tmp_path, sound):
    options = {"container_options": {"pes_payload_size": "0"}, "options": KEY_EVERY_SECOND}
    path = write_media(tmp_path / "a.ts", GRAINY, sound=sound, **options)
    without_packets(path, 1.5, 3)
    _, numbers, _, damage = read_all(path)
    assert set(numbers[48:70]) == {None} and None not in numbers[80:99]
    assert any(span.start < 1.8 and span.end > 2.8 for span in damage)


def test_overwritten_pictures_refuse_the_file_unless_damage_is_collected(tmp_path):
    path = write_media(tmp_path / "a.mp4", GRAINY, options=KEY_EVERY_SECOND)
    content = bytearray(path.read_bytes())
    third, half = len(content) // 3, len(content) // 2
    content[third:half] = bytes(half - third)
    path.write_bytes(content)
    with pytest.raises(MediaError, match=r"a\.mp4.*damaged"):
        numbers_at(path, sample_times(0, 4, 2.5))
    _, numbers, _, damage = read_all(path)
    for number, shown in enumerate(numbers):
        assert shown == number or any(s.start <= (number + 0.5) / 25 <= s.end for s in damage)
    assert numbers[75:] == list(range(75, 100)) and numbers[42] is None


@pytest.mark.parametrize(
    ("name", "options", "stated"),
    [
        ("a.mp4", {"movflags": "faststart"}, True),
        ("a.mp4", {"movflags": "frag_keyframe+empty_moov"}, False),
        ("a.mkv", {}, True),
        ("a.mkv", {"live": "1"}, False),
        ("a.flv", {}, True),
        ("a.mts", {}, False),
    ],
)
def test_a_recording_that_was_cut_off_gives_its_start(tmp_path, name, options, stated):
    path = write_media(
        tmp_path / name, GRAINY, sound=SPEECH, options=KEY_EVERY_SECOND, container_options=options
    )
    path.write_bytes(path.read_bytes()[: int(0.6 * path.stat().st_size)])
    duration, numbers, sound, damage = read_all(path)
    assert 2 < duration < 3.2 and numbers[40] == pytest.approx(40, abs=2)
    assert speech_starts_at(sound, 0.5, 1.5) < 0.2
    assert not stated or any("cut short" in s.cause and s.end > 3.9 for s in damage)


def test_a_wav_file_whose_sizes_were_never_filled_in(tmp_path):
    path = write_media(tmp_path / "a.wav", sound=SPEECH, audio_codec="pcm_s16le")
    content = bytearray(path.read_bytes())
    size = content.index(b"data") + 4
    content[4:8] = content[size : size + 4] = bytes(4)
    path.write_bytes(content)
    assert read_all(path)[2] == pytest.approx(SPEECH, abs=1e-3)


def test_an_mp4_without_its_index_says_how_to_mend_it(tmp_path):
    path = write_media(tmp_path / "a.mp4", GRAINY)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(MediaError, match="before its index was written"):
        read_all(path)


def test_the_cache_hides_damage_from_no_later_reader(tmp_path):
    path = write_media(tmp_path / "a.mkv", GRAINY)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    cache = Cache(load_settings())
    for damage in (Damage(), Damage()):
        assert cache.duration(path, cache.digest(path), damage) < 3 and damage
    with pytest.raises(MediaError, match="cut short"):
        cache.duration(path, cache.digest(path))


@pytest.fixture(scope="module")
def intact(tmp_path_factory):
    folder = tmp_path_factory.mktemp("intact")
    return [
        write_media(folder / name, GRAINY[:50], sound=SPEECH[:32000], options=KEY_EVERY_SECOND)
        for name in ("a.ts", "a.mkv", "a.mp4", "a.flv")
    ]


@settings(max_examples=60)
@given(st.integers(0, 3), st.floats(0.2, 0.8), st.integers(1, 3000), st.integers(0, 255))
def test_no_bytes_overwritten_in_the_middle_discard_a_file(intact, kind, place, size, seed):
    content = bytearray(intact[kind].read_bytes())
    start = int(place * len(content))
    content[start : start + size] = np.random.default_rng(seed).bytes(size)
    (path := intact[kind].with_stem("damaged")).write_bytes(content)
    duration, numbers, _, _ = read_all(path)
    assert duration < 3 and numbers[4] == pytest.approx(4, abs=2)
