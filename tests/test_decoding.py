"""Every kind of file gives the same times, pictures and sound as a clean one."""

import socket
from fractions import Fraction

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import correlate, resample_poly

from avreid.errors import MediaError
from avreid.features.audio.activity import prepare_speech
from avreid.media.container import measure_duration
from avreid.media.pictures import read_frames, sample_times
from avreid.media.sound import read_sound
from avreid.media.video_decoder import VideoDecoder
from avreid.media.writing import write_recording
from tests.helpers import voice, write_media

SPEECH = voice(seconds=4)


def numbered_image(number, height=48, width=128):
    """The frame's number in binary, as black and white bars."""
    bits = (number >> np.arange(8)) & 1
    bars = (40 + 170 * bits[np.arange(width) * 8 // width]).astype(np.uint8)
    return np.ascontiguousarray(np.broadcast_to(bars[None, :, None], (height, width, 3)))


def number_of(frame):
    if frame is None:
        return None
    height, width, _ = frame.image.shape
    bars = frame.image[height // 2, width // 16 :: width // 8, 1][:8]
    return int(((bars > 125) << np.arange(8)).sum())


def numbers_at(path, times):
    return [number_of(frame) for frame in read_frames(path, times)]


def assert_same_speech(path, most_delay=0.003):
    [heard] = read_sound(path, [(1, 3)])
    clean = SPEECH[16000:48000]
    match = np.abs(correlate(heard, clean)) / np.linalg.norm(heard) / np.linalg.norm(clean)
    assert match.max() > 0.9
    assert abs(match.argmax() - len(clean) + 1) / 16000 <= most_delay


IMAGES = [numbered_image(number) for number in range(100)]
TIMES = [0.1, 0.5, 1.3, 1.34, 2.9, 3.9]
SHOWN = [2, 12, 32, 33, 72, 97]


@pytest.mark.parametrize(
    ("name", "video", "audio", "rate"),
    [
        ("a.mp4", "libx264", "aac", 16000),
        ("hevc.mp4", "libx265", "aac", 16000),
        ("Zoë: take 1.MOV", "libx264", "pcm_s16le", 16000),
        ("a.mkv", "libx264", "flac", 16000),
        ("a.webm", "libvpx", "libopus", 16000),
        ("a.avi", "mpeg4", "pcm_s16le", 16000),
        ("a.mpg", "mpeg2video", "mp2", 48000),
        ("a.flv", "libx264", "aac", 16000),
        ("a.MTS", "libx264", "ac3", 48000),
    ],
)
def test_containers(tmp_path, name, video, audio, rate):
    sound = resample_poly(SPEECH, rate, 16000)
    path = write_media(
        tmp_path / name, IMAGES, sound=sound, video_codec=video, audio_codec=audio, rate=rate
    )
    assert measure_duration(path) == pytest.approx(4, abs=0.1)
    # Where a container cannot record the sound codec's delay, that delay is part of the file.
    delayed = path.suffix in (".flv", ".mpg", ".MTS")
    assert numbers_at(path, TIMES) == pytest.approx(SHOWN, abs=2 * delayed)
    assert_same_speech(path, 0.07 if delayed else 0.008)


@pytest.mark.parametrize(
    ("name", "codec", "rate"),
    [
        ("a.wav", "pcm_s16le", 8000),
        ("a.wav", "pcm_s24le", 96000),
        ("a.aiff", "pcm_s16be", 44100),
        ("a.flac", "flac", 44100),
        ("a.mp3", "libmp3lame", 22050),
        ("a.m4a", "aac", 48000),
        ("a.opus", "libopus", 48000),
    ],
)
def test_sound_files(tmp_path, name, codec, rate):
    path = write_media(
        tmp_path / name, sound=resample_poly(SPEECH, rate, 16000), audio_codec=codec, rate=rate
    )
    assert measure_duration(path) == pytest.approx(4, abs=0.1)
    # FFmpeg 9's MP3 writer states 529 samples less delay than its encoder adds.
    assert_same_speech(path, 0.008 + (529 / rate if codec == "libmp3lame" else 0))
    assert numbers_at(path, [1.0]) == [None]


def test_a_title_in_another_encoding_is_no_obstacle(tmp_path):
    path = tmp_path / "a.mp4"
    write_recording(path, IMAGES[:25], 25, SPEECH, "Cafe")
    path.write_bytes(path.read_bytes().replace(b"Cafe", "Café".encode("cp1252")))
    assert measure_duration(path) == pytest.approx(4, abs=0.1)


@pytest.mark.parametrize("gains", [(1, 0), (0, 1), (1, -1), (0, 0, 1, 0, 0, 0), (1e-4,)])
def test_dead_inverted_surround_and_quiet_channels(tmp_path, gains):
    path = write_media(tmp_path / "a.wav", sound=np.outer(gains, SPEECH), audio_codec="pcm_f32le")
    [heard] = read_sound(path, [(0, 4)])
    assert np.abs(prepare_speech(heard)) == pytest.approx(np.abs(prepare_speech(SPEECH)), abs=1e-4)


def test_a_hissing_channel_does_not_replace_the_speech(tmp_path):
    hiss = SPEECH.std() * np.random.default_rng(0).normal(size=len(SPEECH))
    assert_same_speech(
        write_media(tmp_path / "a.wav", sound=[hiss, SPEECH], audio_codec="pcm_f32le")
    )


def test_variable_frame_rate(tmp_path):
    starts = np.cumsum([0, *np.random.default_rng(0).choice([0.02, 0.04, 0.1, 0.7], 99)])
    path = write_media(tmp_path / "a.mp4", IMAGES, starts)
    times = sample_times(0.005, starts[-1], 2.5)
    assert numbers_at(path, times) == [
        np.searchsorted(starts, time + 0.002, "right") - 1 for time in times
    ]


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
@pytest.mark.parametrize("open_groups", [0, 1])
def test_a_frame_is_the_same_whatever_else_is_asked_for(tmp_path, name, open_groups):
    options = {"x264-params": f"keyint=25:scenecut=0:b-adapt=0:bframes=3:open-gop={open_groups}"}
    path = write_media(tmp_path / name, [numbered_image(n) for n in range(250)], options=options)
    every = list(read_frames(path, [(number + 0.5) / 25 for number in range(250)]))
    assert list(map(number_of, every)) == list(range(250))
    for wanted in ([249], [3, 124, 125, 223], [74, 199, 200]):
        frames = read_frames(path, [(number + 0.5) / 25 for number in wanted])
        assert all(
            np.array_equal(f.image, every[n].image) for f, n in zip(frames, wanted, strict=True)
        )


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.mp4", "libx264", {"x264-params": "keyint=10:scenecut=0:bframes=0"}),
        ("a.ts", "libx264", {"x264-params": "keyint=10:scenecut=0:bframes=0"}),
        ("a.mov", "libx265", {"x265-params": "keyint=10:scenecut=0:bframes=0:log-level=error"}),
        ("a.webm", "libvpx", {"g": "10", "keyint_min": "10"}),
    ],
)
def test_frames_after_a_groups_last_sample_are_not_decoded(
    tmp_path, monkeypatch, name, codec, options
):
    path = write_media(tmp_path / name, IMAGES, video_codec=codec, options=options)
    decode, decoded = VideoDecoder._decode, []
    monkeypatch.setattr(VideoDecoder, "_decode", lambda s, p: decoded.append(p) or decode(s, p))
    wanted = list(range(2, 100, 10))
    assert numbers_at(path, [(number + 0.5) / 25 for number in wanted]) == wanted
    assert sum(packet is not None for packet in decoded) == 30


@given(st.sets(st.integers(0, 99), min_size=1, max_size=15))
def test_any_choice_of_frames_comes_out_the_same(short_groups, numbers):
    for path, every in short_groups.items():
        frames = read_frames(path, [(number + 0.5) / 25 for number in sorted(numbers)])
        for frame, number in zip(frames, sorted(numbers), strict=True):
            assert np.array_equal(frame.image, every[number])


@pytest.fixture(scope="module")
def short_groups(tmp_path_factory):
    """Files with a key frame every few frames, each with all its pictures."""
    folder, files = tmp_path_factory.mktemp("groups"), {}
    for name, codec, options in [
        ("closed.mp4", "libx264", {"x264-params": "keyint=9:b-adapt=0"}),
        ("open.mkv", "libx264", {"x264-params": "keyint=9:b-adapt=0:open-gop=1"}),
        ("open.mp4", "libx265", {"x265-params": "keyint=9:log-level=error"}),
        ("open.mpg", "mpeg2video", {"g": "9", "bf": "2"}),
    ]:
        path = write_media(folder / name, IMAGES, video_codec=codec, options=options)
        with av.open(str(path)) as container:
            files[path] = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    return files


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
def test_intra_refresh_loses_no_frame_wherever_reading_starts(tmp_path, name):
    options = {"x264-params": "intra-refresh=1:keyint=50:scenecut=0:bframes=0"}
    images = [numbered_image(n, width=512) for n in range(250)]
    path = write_media(tmp_path / name, images, options=options)
    every = list(read_frames(path, [(number + 0.5) / 25 for number in range(250)]))
    for wanted in ([127, 130], [3, 102, 205, 249], [201]):
        frames = read_frames(path, [(number + 0.5) / 25 for number in wanted])
        for frame, number in zip(frames, wanted, strict=True):
            assert np.array_equal(frame.image, every[number].image)


@pytest.mark.parametrize("transfer", ["arib-std-b67", "smpte2084"])
def test_hdr_video_has_the_colours_of_ordinary_video(tmp_path, transfer):
    colours = np.array([[224, 172, 140], [110, 70, 50], [200, 40, 40], [50, 90, 180], [128] * 3])
    # As ITU-R BT.2408 puts ordinary video into HDR: white at 203 cd/m2.
    to_2020 = [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]]
    nits = 203 * (colours / 255) ** 2.4 @ np.transpose(to_2020)
    if transfer == "smpte2084":
        power = (nits / 10_000) ** (2610 / 16384)
        signal = ((107 / 128 + 2413 / 128 * power) / (1 + 2392 / 128 * power)) ** (2523 / 32)
    else:
        scene = nits / 1000 * (nits @ [[0.2627], [0.678], [0.0593]] / 1000) ** (-0.2 / 1.2)
        bright = 0.17883277 * np.log(np.maximum(12 * scene - 0.28466892, 1e-9)) + 0.55991073
        signal = np.where(scene <= 1 / 12, np.sqrt(3 * scene), bright)
    image = np.rint(255 * signal).astype(np.uint8)[None].repeat(32, 0).repeat(32, 1)
    frame = av.VideoFrame.from_ndarray(image, "rgb24").reformat(
        format="yuv420p10le", dst_colorspace="bt2020", dst_color_range="MPEG"
    )
    tags = f"transfer={transfer}:colorprim=bt2020:colormatrix=bt2020nc:qp=4"
    with av.open(str(path := tmp_path / "a.mov"), "w") as container:
        options = {"x264-params": tags}
        video = container.add_stream("libx264", 25, options, width=160, height=32)
        video.cctx.pix_fmt = "yuv420p10le"
        container.mux(video.encode(frame) + video.encode())
    [shown] = read_frames(path, [0.01])
    assert np.abs(shown.image[16, 16::32] - colours).max() <= 8


@pytest.mark.parametrize("default", ["silent", "hiss", "beep", "speech"])
def test_the_default_sound_track_is_read_unless_it_is_dead(tmp_path, default):
    hiss = 0.1 * np.random.default_rng(0).normal(size=len(SPEECH))
    beep = np.sin(np.arange(len(SPEECH))) * (np.arange(len(SPEECH)) < 8000)
    dead = {"silent": 0 * hiss, "hiss": hiss, "beep": beep}
    tracks = [dead[default], SPEECH] if default in dead else [SPEECH, 2 * voice(1, 4)]
    with av.open(str(path := tmp_path / "a.mov"), "w") as container:
        streams = [container.add_stream("pcm_f32le", 16000, layout="mono") for _ in tracks]
        for stream, track in zip(streams, tracks, strict=True):
            frame = av.AudioFrame.from_ndarray(track[None].astype("float32"), "flt", "mono")
            frame.sample_rate, frame.pts = 16000, 0
            container.mux(stream.encode(frame) + stream.encode())
    assert_same_speech(path)


def test_a_slow_video_repeats_its_frame_as_one_object(tmp_path):
    path = write_media(tmp_path / "a.mp4", IMAGES[:4], fps=1)
    frames = list(read_frames(path, [0.2, 0.6, 1.2, 3.9, 4.5]))
    assert list(map(number_of, frames)) == [0, 0, 1, 3, None]
    assert frames[0] is frames[1]


def test_streams_that_start_late_and_end_early_keep_their_times(tmp_path):
    late_video = write_media(
        tmp_path / "v.mkv", IMAGES[:25], 2 + np.arange(25) / 25, SPEECH, audio_codec="flac"
    )
    assert numbers_at(late_video, [1.0, 2.5, 3.5]) == [None, 12, None]
    late_sound = write_media(
        tmp_path / "s.mkv", IMAGES, sound=SPEECH[16000:48000], sound_start=1, audio_codec="flac"
    )
    assert_same_speech(late_sound)
    assert not any(waveform.any() for waveform in read_sound(late_sound, [(0, 0.9), (3.1, 4)]))


def test_times_count_from_the_start_that_a_player_shows(tmp_path):
    path = write_media(tmp_path / "a.ts", IMAGES, container_options={"output_ts_offset": "3600"})
    assert measure_duration(path) == pytest.approx(4, abs=0.05)
    assert numbers_at(path, TIMES) == SHOWN


@pytest.mark.parametrize("degrees", [90, -90, 180])
def test_rotation_tags(tmp_path, degrees):
    stored = [np.ascontiguousarray(np.rot90(image, -degrees // 90)) for image in IMAGES]
    path = write_media(
        tmp_path / "a.mov", stored, prepare=lambda s: s.set_display_rotation(degrees)
    )
    assert numbers_at(path, TIMES) == SHOWN


@pytest.mark.parametrize("degrees", [0, 90, -90])
@pytest.mark.parametrize("axis", [0, 1])
def test_mirror_tags(tmp_path, degrees, axis):
    image = numbered_image(3)
    image[:16] = 0

    def tag(stream):
        stream.set_display_rotation(degrees, hflip=axis == 1, vflip=axis == 0)

    [frame] = read_frames(write_media(tmp_path / "a.mov", [image] * 3, prepare=tag), [0.05])
    assert (
        np.abs(frame.image - np.flip(np.rot90(image, degrees // 90), axis).astype(int)).mean() < 5
    )


def test_non_square_pixels(tmp_path):
    def squeeze(stream):
        stream.cctx.sample_aspect_ratio = Fraction(2)

    [frame] = read_frames(write_media(tmp_path / "a.mp4", IMAGES, prepare=squeeze), [0.5])
    assert (frame.image.shape, number_of(frame)) == ((48, 256, 3), 12)


@pytest.mark.parametrize("pixels", ["gray", "yuv420p10le", "yuvj420p", "yuv444p"])
def test_pixel_formats_keep_their_levels(tmp_path, pixels):
    size = (47, 129) if pixels == "yuv444p" else (48, 128)
    # Grey is stored at full range, which the encoder must be told.
    options = {"color_range": "pc"} if pixels == "gray" else {}
    path = write_media(
        tmp_path / "a.mkv", [numbered_image(1, *size)] * 3, pixels=pixels, options=options
    )
    [frame] = read_frames(path, [0.05])
    assert frame.image.shape == (*size, 3)
    assert frame.image[20, [8, 100]].astype(int) == pytest.approx(
        np.array([[210] * 3, [40] * 3]), abs=4
    )


def test_interlaced_video_shows_one_moment(tmp_path):
    woven = numbered_image(0, 96)
    woven[1::2] = 210
    path = write_media(
        tmp_path / "a.ts", [woven] * 5, options={"x264-params": "interlaced=1", "crf": "8"}
    )
    [frame] = read_frames(path, [0.05])
    assert frame.image.std() < 10


def test_cover_art_is_not_video(tmp_path):
    def as_cover(stream):
        stream.disposition = av.stream.Disposition.attached_pic

    path = write_media(
        tmp_path / "a.mp3",
        IMAGES[:1],
        sound=SPEECH,
        video_codec="png",
        pixels="rgb24",
        audio_codec="libmp3lame",
        prepare=as_cover,
    )
    assert numbers_at(path, [0.0, 1.0]) == [None, None]
    assert measure_duration(path) == pytest.approx(4, abs=0.1)


def test_a_file_without_a_stated_length(tmp_path):
    path = write_media(
        tmp_path / "a.webm", IMAGES, video_codec="libvpx", container_options={"live": "1"}
    )
    assert measure_duration(path) == pytest.approx(4, abs=0.05)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", {}),
        ("a.mp4", {"container_options": {"movflags": "faststart"}}),
        ("a.mkv", {}),
        ("a.flv", {}),
        ("a.avi", {"video_codec": "mpeg4", "audio_codec": "pcm_s16le"}),
        ("a.wav", {"audio_codec": "pcm_s16le", "images": ()}),
        (
            "a.wav",
            {"audio_codec": "pcm_s16le", "images": (), "container_options": {"rf64": "always"}},
        ),
        ("a.aiff", {"audio_codec": "pcm_s16be", "images": ()}),
        ("a.opus", {"audio_codec": "libopus", "images": ()}),
        ("a.flac", {"audio_codec": "flac", "images": ()}),
        ("a.mp3", {"audio_codec": "libmp3lame", "images": ()}),
    ],
)
def test_a_truncated_file_is_named(tmp_path, name, options):
    path = write_media(tmp_path / name, **{"images": IMAGES, "sound": SPEECH} | options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(MediaError, match=f"{name}.*cut short") as caught:
        measure_duration(path)
    assert "should last" not in str(caught.value) or "should last 4." in str(caught.value)


@pytest.mark.parametrize("content", [b"", b"not a recording" * 100])
def test_what_is_no_recording_is_named(tmp_path, content):
    (tmp_path / "a.mp4").write_bytes(content)
    with pytest.raises(MediaError, match=r"a\.mp4"):
        measure_duration(tmp_path / "a.mp4")


def test_oversized_frames_are_refused(tmp_path, monkeypatch):
    path = write_media(tmp_path / "a.mp4", IMAGES[:2])
    monkeypatch.setattr("avreid.media.container.MAX_PIXELS", 1000)
    with pytest.raises(MediaError, match="over the limit"):
        measure_duration(path)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("list.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:4\n#EXTINF:4,\n{url}\n#EXT-X-ENDLIST\n"),
        ("disguised.mp4", "ffconcat version 1.0\nfile {url}\n"),
    ],
)
def test_a_playlist_opens_no_address(tmp_path, name, text):
    with socket.create_server(("127.0.0.1", 0)) as server:
        (tmp_path / name).write_text(
            text.format(url=f"http://127.0.0.1:{server.getsockname()[1]}/a.ts")
        )
        with pytest.raises(MediaError):
            measure_duration(tmp_path / name)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize(
    ("name", "seconds", "shape", "sounds"),
    [
        ("gopro_hero7.mp4", 11.7, (480, 848), True),
        ("phone sideways.mov", 1.0, (640, 480), True),
        ("frog.webm", 8.27, (480, 720), True),
        ("grid.mpg", 3.0, (288, 360), True),
        ("cremad.flv", 2.2, (360, 480), True),
        ("walking-no-sound.mp4", 139.4, (432, 768), False),
    ],
)
def test_real_files(shared, name, seconds, shape, sounds):
    path = shared / "media" / name
    duration = measure_duration(path)
    assert duration == pytest.approx(seconds, abs=0.15)
    assert {f.image.shape[:2] for f in read_frames(path, sample_times(0, duration, 2.5))} == {shape}
    assert next(read_sound(path, [(0, duration)])).any() == sounds
