"""Outputs of `identify` with chosen answers, on recordings of a red square."""

from itertools import pairwise

import numpy as np
import pandas as pd

from avreid.conversation.tables import Tables
from avreid.reports.timeline_files import write_timelines
from avreid.reports.timeline_page import ReportOptions
from avreid.runtime.outputs import TIMELINE_FOLDER
from tests.helpers import write_media

SIZE, SIDE = (320, 180), 40


def box(time):
    """Where the red square that stands for a face is: (x, y, width, height)."""
    return 20 + round(25 * time) % 250, 30, SIDE, SIDE


def picture(time=0):
    image = np.full((*SIZE[::-1], 3), 128, np.uint8)
    x, y, *_ = box(time)
    image[y : y + SIDE, x : x + SIDE] = 255, 0, 0
    return image


def film(path, seconds=10, turn=0, start=0, **options):
    """It must be turned clockwise by `turn` degrees, and its first timestamp is `start`."""
    times = np.arange(10 * seconds) / 10
    images = [np.ascontiguousarray(np.rot90(picture(time), turn // 90)) for time in times]
    tone = 0.3 * np.sin(np.arange(16_000 * seconds) / 5)
    return write_media(path, images, times + start, tone, fps=10, sound_start=start, **options)


def who(label):
    stranger = label.startswith("stranger-")
    return {"person": "" if stranger else label, "stranger": label if stranger else ""}


def write_output(folder, sources, turns, seen=None, faults=None, **options):
    """In every source, `seen` is the square throughout, and there are these turns:
    (start, end, label, the name's confidence, the speaker's probability)."""
    tables = {"timeline": [], "faces": [], "speech": [], "people": []}
    for source in sources:
        watched = seen if all(source.size) else None
        for label in dict.fromkeys([turn[2] for turn in turns] + [watched] * bool(watched)):
            row = {"path": str(source.path), **who(label)}
            own, visible = [turn for turn in turns if turn[2] == label], int(label == watched)
            stretches = [(a, b, name * speaker, 1) for a, b, _, name, speaker in own]
            edges = [(0, 0), *(turn[:2] for turn in own), (source.seconds, 0)]
            sure = float(bool(row["person"]))
            stretches += [(a[1], b[0], sure, 0) for a, b in pairwise(edges) if visible]
            tables["timeline"] += [
                row
                | {"start": a, "end": b, "confidence": confidence, "speaking": speaking}
                | {"visible": visible, "status": "named" if row["person"] else "unknown"}
                for a, b, confidence, speaking in stretches
            ]
            tables["speech"] += [
                row | {"start": a, "end": b, "probability": p} for a, b, *_, p in own
            ]
            tables["people"].append(
                row
                | {"seconds_seen": visible * source.seconds, "turns": len(own)}
                | {"seconds_heard": sum(b - a for a, b, *_ in own)}
            )
            times = np.arange(0, source.seconds, 0.1).round(1) if source.seconds > 1 else [0]
            tables["faces"] += [
                row
                | dict(zip(("x", "y", "width", "height"), box(time), strict=True))
                | {"time": time, "track": 1}
                for time in times
                if visible
            ]
    columns = ["path", "person", "stranger", "status", "track", "visible", "speaking"]
    columns += ["seconds_seen", "seconds_heard", "turns"]
    frames = {
        name: pd.DataFrame(rows) if rows else pd.DataFrame(columns=columns)
        for name, rows in tables.items()
    }
    enrolled = [name for name in dict.fromkeys(frames["people"]["person"]) if name]
    whole = Tables(**frames, sources=sources, enrolled=enrolled, taught=[[] for _ in sources])
    with TIMELINE_FOLDER.staged(folder, False) as stage:
        write_timelines(stage, whole, faults or {}, ReportOptions(folder, **options))
    return folder
