"""Opening a local media file, and measuring it without decoding."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import islice
from pathlib import Path

import av
from av.container import InputContainer
from av.stream import Disposition, Stream

from avreid._internal.progress import log
from avreid.errors import MediaError
from avreid.media.damage import Damage, report
from avreid.media.packets import Packets
from avreid.media.photos import PHOTO_SECONDS, is_photo, photo_size

MAX_PIXELS = 8192 * 8192
MAX_SECONDS = 14 * 24 * 3600
# Playlists and scripts (hls, dash, concat, sdp) name further files or addresses, so they are
# not among the formats.
_OPTIONS = {
    "protocol_whitelist": "file",
    "format_whitelist": "mov,matroska,avi,mpeg,mpegts,flv,asf,ogg,mxf,dv,wav,w64,flac,mp3,aac,"
    "aiff,caf,amr,ac3,nistsphere,nut,mpegvideo",
}
# These state their length; the others' is FFmpeg's estimate.
_STATED_LENGTH = ("mov", "matroska", "flv", "flac", "avi", "aiff")
_SHORTFALL_SECONDS = 1.0
_TELEPHONE_RATE = 8000
_LONGEST_OGG_PAGE = 65_307
_NO_INDEX = (
    "cut short before its index was written, as when a battery dies, so none of it can be decoded."
    " The camera may repair it when it starts with the card in; so may a tool such as untrunc"
)


@contextmanager
def open_media(path: Path, *, pictures: bool = True) -> Iterator[InputContainer]:
    """Any FFmpeg error in the block becomes a MediaError that names the file.

    Without `pictures`, the caller will decode none.
    """
    if not path.is_file():
        raise MediaError(f"{path}: there is no such file")
    if not path.stat().st_size:
        raise MediaError(f"{path}: the file is empty")
    options = {"max_pixels": str(MAX_PIXELS)}
    if not pictures and path.suffix.lower() in (".mp4", ".mov"):
        # FFmpeg decodes a few frames to learn about a stream, but these files' headers say enough.
        options["skip_frame"] = "all"
    try:
        # The prefix stops a name with a colon from being read as a protocol.
        address = f"file:{path.absolute()}"
        with av.open(address, container_options=_OPTIONS, options=options) as container:
            yield container
    except av.FFmpegError as error:
        if isinstance(error, PermissionError):
            raise MediaError(f"{path}: {error.strerror}") from error
        cause = f"damaged, cut short or not a recording ({error.strerror})"
        raise MediaError(f"{path}: {_NO_INDEX if _lacks_mp4_index(path) else cause}") from error


def is_readable(path: Path) -> bool:
    """Whether a file is a photo, or a recording whose start decodes, whatever it is called."""
    if path.is_file() and is_photo(path):
        return True
    try:
        with open_media(path) as container:
            # FFmpeg takes much for MP3, but then cannot decode it.
            streams = media_streams(container)
            return bool(streams and list(islice(container.decode(*streams), 8)))
    except MediaError, OSError:
        return False


def video_stream(container: InputContainer) -> av.VideoStream | None:
    """The largest moving picture. Cover art is not one."""
    streams = [s for s in container.streams.video if not s.disposition & Disposition.attached_pic]
    return max(streams, key=lambda s: s.cctx.width * s.cctx.height if s.cctx else -1, default=None)


def audio_streams(container: InputContainer) -> list[av.AudioStream]:
    """The sound tracks that can be decoded, the default one first."""
    streams = [stream for stream in container.streams.audio if stream.cctx]
    return sorted(streams, key=lambda stream: not stream.disposition & Disposition.default)


def media_streams(container: InputContainer) -> list[Stream]:
    video = video_stream(container)
    return [*([video] if video else []), *audio_streams(container)]


def origin(container: InputContainer) -> float:
    """The timestamp, in seconds, that a player shows as 0:00."""
    return (container.start_time or 0) / av.time_base


def check_frame_size(path: Path, width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise MediaError(
            f"{path}: frames of {width}x{height} are over the limit of 8192x8192 pixels"
        )


@lru_cache
def warn_once_if_narrowband(source: Path | str, sample_rate: int) -> None:
    if 0 < sample_rate <= _TELEPHONE_RATE:
        log.warning(
            "%s has %d Hz sound, where voices match less reliably (see docs/strangers.md).",
            source,
            sample_rate,
        )


def measure_duration(path: Path, damage: Damage | None = None) -> float:
    """Seconds up to the last packet's end. Headers may lack the length, or overstate it.

    A file that is cut short raises MediaError. With `damage`, what is missing is added there.
    """
    if is_photo(path):
        check_frame_size(path, *photo_size(path))
        return PHOTO_SECONDS
    with open_media(path, pictures=False) as container:
        if not (streams := media_streams(container)):
            raise MediaError(f"{path}: it holds neither sound nor video")
        if video := video_stream(container):
            if not video.cctx:
                raise MediaError(f"{path}: its video codec cannot be decoded")
            check_frame_size(path, video.cctx.width, video.cctx.height)
        if sound := audio_streams(container):
            warn_once_if_narrowband(path, sound[0].cctx.sample_rate)
        zero, packets = origin(container), Packets(container, streams)
        incomplete = [packets.end - zero for packet in packets if packet.is_corrupt]
        duration = max(packets.end - zero, 0.0)
        stated = _stated_duration(path, container, streams)
        ogg = container.format.name == "ogg"
    if duration < stated - _SHORTFALL_SECONDS:
        report(damage, path, duration, stated, f"it should last {stated:.1f} s, but is cut short")
    elif ogg and _ends_inside_an_ogg_page(path):
        report(damage, path, duration, duration, "it is cut short")
    for time in packets.unreadable:
        report(damage, path, time - zero, time - zero, "the data is damaged")
    if duration <= 0:
        raise MediaError(f"{path}: it holds no sound or picture that can be read")
    if duration > MAX_SECONDS:
        raise MediaError(f"{path}: its timestamps span over the limit of 14 days")
    if damage is not None:
        # These do not refuse a file: the decoders say whether anything that is used has suffered.
        for start, end in packets.holes:
            damage.add(start - zero, end - zero, "nothing is recorded")
        for time in incomplete:
            damage.add(time, time, "data is missing")
    return duration


def _lacks_mp4_index(path: Path) -> bool:
    """An MP4 file is a row of boxes, each led by its size and name. The index is called moov."""
    names: list[bytes] = []
    with path.open("rb") as file:
        while len(names) < 16 and len(header := file.read(16)) == 16:
            names.append(header[4:8])
            size = int.from_bytes(header[:4])
            size = int.from_bytes(header[8:]) if size == 1 else size
            if not 8 <= size <= path.stat().st_size:
                break
            file.seek(size - 16, 1)
    return b"mdat" in names and b"moov" not in names


def _stated_duration(path: Path, container: InputContainer, streams: list[Stream]) -> float:
    name = container.format.name.partition(",")[0]
    if name == "wav":
        return _stated_wav_duration(path, container)
    if name == "mp3":
        # Only an encoder's own header (Xing or LAME) is exact, and it also sets a start delay.
        return (container.duration or 0) / av.time_base if container.start_time else 0.0
    if name not in _STATED_LENGTH:
        return 0.0
    if name == "avi":
        # FFmpeg shrinks a truncated AVI's duration, but not its frame count.
        return max(float(s.frames * s.time_base) if s.time_base else 0.0 for s in streams)
    lengths = [float(s.duration * s.time_base) for s in streams if s.duration and s.time_base]
    if lengths:
        return max(lengths)
    # Matroska and FLV state one end time, which a subtitle track may set.
    return (
        0.0
        if container.streams.subtitles
        else (container.duration or 0) / av.time_base - origin(container)
    )


def _stated_wav_duration(path: Path, container: InputContainer) -> float:
    """FFmpeg hides a WAV file's truncation, so read the size that its RIFF header states."""
    with path.open("rb") as file:
        header = file.read(8)
    size, seconds = int.from_bytes(header[4:], "little"), (container.duration or 0) / av.time_base
    if header[:4] == b"RF64":
        return seconds
    # Writers that cannot seek back leave a placeholder near 2 or 4 GiB.
    if header[:4] != b"RIFF" or size >= 0x7FFF0000:
        return 0.0
    return seconds * size / path.stat().st_size


def _ends_inside_an_ogg_page(path: Path) -> bool:
    """Ogg states no length, but each page does: a 27-byte header, a table of sizes, the data."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _LONGEST_OGG_PAGE))
        page = b"".join(file.read().rpartition(b"OggS\0")[1:])
    return len(page) < 27 or len(page) < 27 + page[26] + sum(page[27 : 27 + page[26]])
