"""Writing a recording, for the demo's synthetic data."""

from collections.abc import Iterable
from pathlib import Path

import av

from avreid.media.pictures import Image
from avreid.media.sound import SAMPLE_RATE, Samples


def write_recording(
    path: Path, images: Iterable[Image], fps: int, waveform: Samples, title: str
) -> None:
    """An MP4 file from RGB images (height, width, 3) and sound (samples,) at 16 kHz."""
    with av.open(f"file:{path.absolute()}", "w") as container:
        container.metadata["title"] = title
        video = container.add_stream("mpeg4", rate=fps, options={"qmax": "6"})
        audio = container.add_stream(
            "aac", rate=SAMPLE_RATE, layout="mono", options={"aac_coder": "fast"}
        )
        for index, image in enumerate(images):
            if index == 0:
                video.cctx.height, video.cctx.width = image.shape[:2]
            picture = av.VideoFrame.from_ndarray(image, "rgb24")
            container.mux(video.encode(picture.reformat(format="yuv420p", threads=1)))
        container.mux(video.encode())
        sound = av.AudioFrame.from_ndarray(waveform[None], "fltp", "mono")
        sound.sample_rate, sound.pts = SAMPLE_RATE, 0
        container.mux(audio.encode(sound) + audio.encode())
