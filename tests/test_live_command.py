"""`avreid live`, by replay and with devices that are files in disguise. No real one is opened."""

import os
import signal
import sys
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import av
import numpy as np
import pytest

import avreid
from avreid.cli import main
from avreid.commands import live as command
from avreid.errors import MediaError, SettingsError
from avreid.media import capture
from avreid.media.feed import Feed, Picture, Sound, paced
from tests.helpers import pictures, read_csv, voice, write_media
from tools.footage import repeat


@pytest.fixture(autouse=True)
def devices(monkeypatch):
    """Maps a device's name to a file or an error, and lists what was asked for."""
    real, mock = av.open, SimpleNamespace(files={}, asked=[], found=[])

    def fake_open(name, mode=None, format=None, **options):
        if format not in ("v4l2", "alsa", "avfoundation", "dshow"):
            return real(name, mode, format, **options)
        mock.asked.append((format, name, options["container_options"]))
        if name not in mock.files or "input_format" in options["container_options"]:
            raise av.error.PermissionError(13, "Permission denied")
        return real(str(mock.files[name]))

    monkeypatch.setattr(av, "open", fake_open)
    monkeypatch.setattr(av, "enumerate_input_devices", lambda name: mock.found)
    monkeypatch.setattr(av, "formats_available", {"a,v4l2", "alsa", "avfoundation", "dshow"})
    monkeypatch.setattr(Path, "is_char_device", lambda path: path.name == "video0")
    monkeypatch.setattr(os, "environ", os.environ.copy())
    mock.on = lambda system: monkeypatch.setattr(capture, "sys", SimpleNamespace(platform=system))
    mock.on("linux")
    return mock


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    path = tmp_path_factory.mktemp("clip") / "clip.mp4"
    return write_media(path, pictures(0, 2.5), sound=voice(0, 2.5), fps=10)


def test_a_replay_prints_who_is_there_and_ctrl_c_writes_the_output(
    media_run, talk, tmp_path, monkeypatch, capsys, request
):
    # So long that even a busy machine is interrupted well before the end.
    talk = repeat(talk, tmp_path / "long.mp4", 15)
    follow, usual = command._follow, signal.default_int_handler
    # A shell starts background jobs with Ctrl-C ignored, which `live` respects.
    inherited = signal.signal(signal.SIGINT, usual)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))

    def interrupted(feed, session, announce):
        def announce_then_interrupt(update):
            announce(update)
            if update.time > 2.5 and signal.getsignal(signal.SIGINT) != usual:
                signal.raise_signal(signal.SIGINT)

        follow(feed, session, announce_then_interrupt)

    monkeypatch.setattr(command, "_follow", interrupted)
    monkeypatch.setattr("avreid.media.feed.LATE", 60)
    words = ["avreid", "live", media_run, talk, "-o", tmp_path / "out"]
    monkeypatch.setattr(sys, "argv", list(map(str, words)))
    with pytest.raises(SystemExit, match=r"^0$"):
        main()
    assert "in view: synthetic-1, synthetic-2 | speaking: synthetic-1" in capsys.readouterr().out
    rows = read_csv(tmp_path / "out/timeline.csv")
    assert {row["path"] for row in rows} == {str(talk)}
    assert 2 < max(float(row["end"]) for row in rows) < 290
    assert (tmp_path / "out/report.html").exists() and signal.getsignal(signal.SIGINT) == usual


def test_a_device_that_stops_still_leaves_the_output(media_run, clip, devices, tmp_path):
    devices.on("darwin")
    devices.files["default:default"] = clip
    with pytest.raises(MediaError, match="default:default has stopped"):
        avreid.live(media_run, output=tmp_path / "out")
    [person] = read_csv(tmp_path / "out/people.csv")
    assert person["person"] == "synthetic-1" and float(person["seconds_heard"]) > 1


def test_falling_behind_drops_frames_and_never_sound():
    def source():
        for step in range(100):
            yield Sound(step / 10, np.full((1, 1600), step, "f"), 16_000)
            yield Picture(step / 10, None)

    stop, taken = threading.Event(), []
    for piece, _ in (feed := Feed([source()], stop)):
        taken.append(piece)
        assert stop.wait(10)  # As slow as can be: everything has come before the second piece.
    assert [p.channels[0, 0] for p in taken if isinstance(p, Sound)] == list(range(100))
    times = [piece.time for piece in taken if isinstance(piece, Picture)]
    assert times[-1] == 9.9 and len(times) == 100 - feed.dropped < 8


def test_a_replay_keeps_its_pace():
    start = time.monotonic()
    for piece in paced((Picture(step / 10, None) for step in range(4)), threading.Event()):
        assert time.monotonic() - start >= piece.time - 0.02


def test_frames_are_timed_by_the_sound():
    """The sound card runs 1% fast, loses half a second, and then the system's clock is set."""
    clock, heard = capture._Clock(has_sound=True), 0
    assert clock.picture(999.9) < 0
    for step in [*range(50), *range(55, 100)]:
        stamp = 1000 + step * 0.099 + 3600 * (step > 80)
        heard += sum(s.channels.size for s in clock.sound(stamp, np.ones((1, 100), "f"), 1000))
        assert clock.picture(stamp) == pytest.approx(step / 10, abs=0.01)
    assert heard == pytest.approx(10_000, abs=10)


def test_each_systems_devices(devices, clip):
    def opened(*names):
        return [(d.format, d.name) for d in capture.choose_devices(*names)]

    assert opened("default", "default") == [("v4l2", "/dev/video0"), ("alsa", "default")]
    assert os.environ["ALSA_CONFIG_DIR"] and opened("none", "plughw:1,0")[0][1] == "plughw:1,0"
    devices.files["/dev/video0"] = write_media(clip.with_stem("mute"), pictures(0, 2.5), fps=25)
    [reader] = capture.capture(capture.choose_devices("0", "none"), 12.5, 90)
    first, second = next(reader), next(reader)
    assert (first.time, second.time) == (0, pytest.approx(0.08))
    assert first.image().shape[:2] == pictures(0, 1)[0].shape[1::-1]
    assert ["input_format" in options for *_, options in devices.asked] == [True, False]
    devices.on("darwin")
    assert opened("1", "none") == [("avfoundation", "1:none")]
    devices.on("win32")
    devices.found = [av.DeviceInfo("@cam", "A camera", False, ["video"])]
    assert opened("default", "My mic") == [("dshow", "video=@cam:audio=My mic")]
    with pytest.raises(MediaError, match="No microphone was found"):
        opened("default", "default")
    with pytest.raises(MediaError, match=r"Permission denied.*Privacy.*@cam \(A camera\)"):
        capture.capture(capture.choose_devices("default", "none"), 12.5, 0)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"camera": "rtsp://"}, "network address"),
        ({"microphone": "http://"}, "network address"),
        ({"source": "rtsp://"}, "Only local files"),
        ({"microphone": "file:FILE=x"}, "not a microphone"),
        ({"camera": "3"}, "no camera at /dev/video3"),
        ({"camera": "none", "microphone": "none"}, "nothing to follow"),
        ({"camera": "0", "source": __file__}, "not both"),
    ],
)
def test_what_is_not_a_local_device_is_refused_first(devices, given, message):
    with pytest.raises((MediaError, SettingsError), match=message):
        avreid.live("no such run", **given)
    assert not devices.asked


def test_a_build_without_the_device_is_named(monkeypatch):
    monkeypatch.setattr(av, "formats_available", {"mov"})
    with pytest.raises(MediaError, match="no v4l2 input device"):
        capture.choose_devices("default", "default")
