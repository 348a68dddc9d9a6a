"""Opening a local media file, and measuring it without decoding."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import av
from av.container import InputContainer
from av.stream import Disposition, Stream

from avreid.errors import MediaError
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
_LONGEST_OGG_PAGE = 65_307


@contextmanager
def open_media(path: Path) -> Iterator[InputContainer]:
    """Any FFmpeg error in the block becomes a MediaError that names the file."""
    if not path.is_file():
        raise MediaError(f"{path}: there is no such file")
    if not path.stat().st_size:
        raise MediaError(f"{path}: the file is empty")
    try:
        # The prefix stops a name with a colon from being read as a protocol.
        with av.open(
            f"file:{path.absolute()}",
            container_options=_OPTIONS,
            options={"max_pixels": str(MAX_PIXELS)},
            metadata_errors="ignore",
        ) as container:
            yield container
    except av.FFmpegError as error:
        cause = "damaged, cut short or not a recording"
        raise MediaError(f"{path}: {cause} ({error.strerror})") from error


def video_stream(container: InputContainer) -> av.VideoStream | None:
    """The largest moving picture. Cover art is not one."""
    streams = [s for s in container.streams.video if not s.disposition & Disposition.attached_pic]
    return max(streams, key=lambda s: s.width * s.height if s.codec_context else -1, default=None)


def audio_stream(container: InputContainer) -> av.AudioStream | None:
    """The default sound track, or the first that can be decoded."""
    streams = [stream for stream in container.streams.audio if stream.codec_context]
    return max(streams, key=lambda s: bool(s.disposition & Disposition.default), default=None)


def origin(container: InputContainer) -> float:
    """The timestamp, in seconds, that a player shows as 0:00."""
    return (container.start_time or 0) / av.time_base


def check_frame_size(path: Path, width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise MediaError(
            f"{path}: frames of {width}x{height} are over the limit of 8192x8192 pixels"
        )


def measure_duration(path: Path) -> float:
    """Seconds up to the last packet's end. Headers may lack the length, or overstate it."""
    if is_photo(path):
        check_frame_size(path, *photo_size(path))
        return PHOTO_SECONDS
    with open_media(path) as container:
        video, audio = video_stream(container), audio_stream(container)
        streams: list[Stream] = [stream for stream in (video, audio) if stream]
        if not streams:
            raise MediaError(f"{path}: it holds neither sound nor video")
        if video:
            if not video.codec_context:
                raise MediaError(f"{path}: its video codec cannot be decoded")
            check_frame_size(path, video.width, video.height)
        duration = _last_time(path, container, streams) - origin(container)
        stated = _stated_duration(path, container, streams)
        if container.format.name == "ogg" and _ends_inside_an_ogg_page(path):
            raise MediaError(f"{path}: cut short after {max(duration, 0):.1f} s")
    if duration < stated - _SHORTFALL_SECONDS:
        raise MediaError(
            f"{path}: cut short; it should last {stated:.1f} s but holds {max(duration, 0):.1f} s"
        )
    if duration <= 0:
        raise MediaError(f"{path}: it holds no sound or picture that can be read")
    if duration > MAX_SECONDS:
        raise MediaError(f"{path}: its timestamps span over the limit of 14 days")
    return duration


def _last_time(path: Path, container: InputContainer, streams: list[Stream]) -> float:
    ticks = {stream.index: float(stream.time_base or 0) for stream in streams}
    ends: dict[int, float] = {}
    for packet in container.demux(streams):
        if (stamp := packet.dts if packet.pts is None else packet.pts) is None:
            continue
        index = packet.stream_index
        end = (stamp + (packet.duration or 0)) * ticks[index]
        if packet.is_keyframe and end < ends.get(index, end) - _SHORTFALL_SECONDS:
            # Everything after the jump would be silently left out.
            raise MediaError(
                f"{path}: its clock runs backwards after {ends[index] - origin(container):.1f} s, "
                "as in files joined end to end; mend it with ffmpeg -i IN -c copy OUT.mkv"
            )
        ends[index] = max(end, ends.get(index, end))
    return max(ends.values(), default=0.0)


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
