"""Reading this machine's camera and microphone, through FFmpeg's input devices."""

import os
import re
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer

from avreid.errors import MediaError, listing
from avreid.media.feed import Picture, Reader, Sound
from avreid.media.pictures import Image, rotated

DEFAULT, NONE = "default", "none"
_ADDRESS = re.compile(r"[a-z][a-z0-9+.-]*://", re.IGNORECASE)
# ALSA's names can also hold definitions, which may run programs or reach servers.
_ALSA_NAME = re.compile(r"(default|sysdefault|hw|plughw|dsnoop)(:[\w=,]+)?|pulse|pipewire")
# Tried in turn. The last leaves the choice to the device.
_720P = {"video_size": "1280x720", "framerate": "30"}
_CAMERA_MODES: tuple[dict[str, str], ...] = _720P, {"framerate": "30"}, {}
# Timestamps this far from the count of samples show lost sound, and further, a clock that was set.
_LOST, _CLOCK_SET = 0.05, 60.0
_ADVICE = {
    "v4l2": "Check that no other program is using it, and that you are in the group video.",
    "alsa": "Name one as `arecord -L` does, such as plughw:0.",
    "avfoundation": "Allow your terminal to use both in System Settings, under Privacy.",
    "dshow": "Allow desktop apps to use both in Settings, under Privacy.",
}


@dataclass(frozen=True)
class Device:
    """As FFmpeg names it. `modes` are the options to try, in turn."""

    format: str
    name: str
    modes: tuple[dict[str, str], ...]


def choose_devices(camera: str, microphone: str) -> list[Device]:
    """What to open on this system. Each is a device's name, `default` or `none`."""
    if camera == microphone == NONE:
        raise MediaError("With neither a camera nor a microphone, there is nothing to follow.")
    for name in (camera, microphone):
        if _ADDRESS.match(name):
            raise MediaError(f"{name} is a network address. Only this machine's devices are read.")
    if sys.platform == "linux":
        devices = [_v4l2(camera)] if camera != NONE else []
        return devices + ([_alsa(microphone)] if microphone != NONE else [])
    if sys.platform not in ("darwin", "win32"):
        raise MediaError(f"Devices cannot be read on {sys.platform}. Use avreid.live_session.")
    if ":" in camera + microphone:
        raise MediaError("FFmpeg cannot take a device's name with a colon in it.")
    modes = _CAMERA_MODES if camera != NONE else ({},)
    if sys.platform == "darwin":
        return [Device(_available("avfoundation"), f"{camera}:{microphone}", modes)]
    given = {"video": camera, "audio": microphone}
    names = [f"{kind}={_dshow(kind, name)}" for kind, name in given.items() if name != NONE]
    # By default, DirectShow holds sound back for half a second or more.
    modes = tuple(mode | {"audio_buffer_size": "50", "rtbufsize": "64M"} for mode in modes)
    return [Device(_available("dshow"), ":".join(names), modes)]


def capture(devices: list[Device], fps: float, rotation: int) -> list[Reader]:
    """Opens the devices. Their readers share a clock, which counts the samples of sound."""
    with ExitStack() as stack:
        containers = [stack.enter_context(_open(device)) for device in devices]
        stack.pop_all()
    clock = _Clock(any(container.streams.audio for container in containers))
    pairs = zip(devices, containers, strict=True)
    return [_read(device, container, clock, fps, rotation) for device, container in pairs]


class _Clock:
    """A sound card's clock drifts from the system's, so frames are timed by the sound."""

    def __init__(self, has_sound: bool) -> None:
        self._has_sound, self._heard = has_sound, 0.0
        # What to add to a timestamp.
        self._offset: float | None = None

    def sound(self, stamp: float | None, channels: np.ndarray, rate: int) -> Iterator[Sound]:
        """With silence before it, in place of any sound that the device lost."""
        if stamp is not None:
            gap = 0.0 if self._offset is None else stamp + self._offset - self._heard
            if _LOST < gap < _CLOCK_SET:
                yield self._counted(np.zeros((len(channels), round(gap * rate)), "f"), rate)
            self._offset = self._heard - stamp
        yield self._counted(channels, rate)

    def picture(self, stamp: float) -> float:
        """Negative before the sound has begun."""
        if self._offset is None and not self._has_sound:
            self._offset = -stamp
        return -1.0 if self._offset is None else stamp + self._offset

    def _counted(self, channels: np.ndarray, rate: int) -> Sound:
        self._heard += channels.shape[1] / rate
        return Sound(self._heard, channels, rate)


def _read(
    device: Device, container: InputContainer, clock: _Clock, fps: float, rotation: int
) -> Reader:
    floats, last = av.AudioResampler("flt"), -1 / fps
    with container:
        for frame in _frames(device, container):
            if isinstance(frame, av.AudioFrame):
                for part in floats.resample(frame):
                    channels = part.to_ndarray().reshape(part.samples, -1).T
                    yield from clock.sound(frame.time, channels, part.sample_rate)
            elif frame.time is not None:
                shown = clock.picture(frame.time)
                if np.floor(shown * fps) > np.floor(last * fps):
                    last = shown
                    yield Picture(shown, partial(_image, frame, rotation))
    raise MediaError(f"The device {device.name} has stopped.")


def _frames(device: Device, container: InputContainer) -> Iterator[av.AudioFrame | av.VideoFrame]:
    while True:
        try:
            for packet in container.demux():
                try:
                    yield from packet.decode()  # type: ignore[misc]
                except av.InvalidDataError:  # Webcams send a broken JPEG now and then.
                    continue
            return
        except BlockingIOError:  # Some devices say "not yet", and do not wait.
            time.sleep(0.002)
        except av.FFmpegError as error:
            raise MediaError(f"The device {device.name} has stopped: {error.strerror}.") from error


def _image(frame: av.VideoFrame, rotation: int) -> Image:
    return rotated(frame.reformat(format="rgb24", threads=1).to_ndarray(), rotation)  # type: ignore[arg-type]


def _open(device: Device) -> InputContainer:
    for mode in device.modes:
        try:
            return av.open(device.name, "r", device.format, container_options=mode)
        except av.FFmpegError as error:
            cause = error.strerror
    found = [f"{own.name} ({own.description})" for own in _devices(device.format)]
    raise MediaError(
        f"Cannot open the device {device.name} ({device.format}): {cause}."
        f" {_ADVICE[device.format]} Found: {listing(found) or 'none'}."
        " --camera and --microphone take a name, or none to do without."
    )


def _v4l2(name: str) -> Device:
    name = "0" if name == DEFAULT else name
    path = Path(f"/dev/video{name}" if name.isdecimal() else name)
    if not path.is_char_device():
        raise MediaError(
            f"There is no camera at {path}. Name another with --camera, or give --camera none."
        )
    # ALSA's timestamps are the wall clock's too. Over USB 2, 720p at this rate has to be JPEG.
    modes = (_720P | {"input_format": "mjpeg"}, *_CAMERA_MODES)
    stamped = tuple(mode | {"timestamps": "abs"} for mode in modes)
    return Device(_available("v4l2"), str(path.absolute()), stamped)


def _alsa(name: str) -> Device:
    if not _ALSA_NAME.fullmatch(name):
        raise MediaError(f"{name} is not a microphone's name. {_ADVICE['alsa']}")
    # PyAV's wheel brings its own ALSA, which looks for these where the wheel was built, in /tmp.
    plugins = [*Path("/usr").glob("lib*/alsa-lib"), *Path("/usr/lib").glob("*64*/alsa-lib")]
    os.environ.setdefault("ALSA_CONFIG_DIR", "/usr/share/alsa")
    os.environ.setdefault("ALSA_PLUGIN_DIR", str(max(plugins, default="/usr/lib/alsa-lib")))
    return Device(_available("alsa"), name, ({}, {"channels": "1"}))


def _dshow(kind: str, name: str) -> str:
    """DirectShow has no name for a default device."""
    if name != DEFAULT:
        return name
    if not (found := [d.name for d in _devices(_available("dshow")) if kind in d.media_types]):
        option = "camera" if kind == "video" else "microphone"
        raise MediaError(f"No {option} was found. Give --{option} none to do without.")
    return found[0]


def _available(name: str) -> str:
    if not any(name in names.split(",") for names in av.formats_available):
        raise MediaError(
            f"This build of PyAV has no {name} input device. Install PyAV's own wheel from PyPI."
        )
    return name


def _devices(name: str) -> list[av.DeviceInfo]:
    try:
        return av.enumerate_input_devices(name)
    except av.FFmpegError:
        return []
