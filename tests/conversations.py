"""Made-up evidence for a session: embeddings of known people, with no sound or picture."""

from pathlib import Path

import numpy as np

import avreid
from avreid.conversation.evidence import Evidence, Subsegment, Tracklet
from avreid.conversation.extraction import Source
from avreid.conversation.session import Session
from tests.helpers import PRECOMPUTED, write_csv

DIM, MOVING, STILL = 96, 2.0, -3.0
SETTINGS = [*PRECOMPUTED, "audio.calibration=[0,0.11]", "video.calibration=[0,0.11]"]


def embedding(person, modality, rng, noise):
    own = np.random.default_rng([person, modality, 1]).normal(size=DIM)
    row = own + noise * rng.normal(size=DIM)
    return (row / np.linalg.norm(row)).astype("float32")


def enrolled_run(folder, people=4, without_voice=(), without_face=()):
    """People 0, 1, ... are enrolled as p0, p1, ..."""
    rng, rows = np.random.default_rng(0), []
    for person in range(people):
        for take in range(3):
            cells = [f"{person}-{take}", f"p{person}", "enrol"]
            for modality, lacking in enumerate((without_voice, without_face)):
                name = f"{person}-{take}-{modality}.npy"
                np.save(folder / name, embedding(person, modality, rng, 0.6))
                cells.append("" if person in lacking else name)
            rows.append(cells)
    header = ["path", "person", "split", "audio_features", "video_features"]
    manifest = write_csv(folder / "manifest.csv", [header, *rows])
    return avreid.fit(manifest, folder / "run", overrides=SETTINGS)


def recording(speakers, in_view, seed=0, mouthing=None, pictures=(), first_block=0):
    """Blocks of 30 s, with a turn of 2 s every 3 s. `in_view` sit side by side throughout.

    `mouthing` maps a speaker to whoever moves their lips meanwhile. `pictures` never move at all.
    """
    rng = np.random.default_rng(seed)
    for block, first in enumerate(range(0, len(speakers), 10), first_block):
        start, tracks = 30.0 * block, {p: 10**6 * block + p for p in (*in_view, *pictures)}
        speech = []
        for turn, speaker in enumerate(speakers[first : first + 10]):
            moving = speaker, (mouthing or {}).get(speaker)
            links = {n: MOVING if p in moving else STILL for p, n in tracks.items()}
            links |= {tracks[picture]: -np.inf for picture in pictures}
            rows = embedding(speaker, 0, rng, 1.2)[None]
            speech.append(Subsegment(start + 3 * turn, start + 3 * turn + 2, -1, 2.0, rows, links))
        times = start + np.arange(0.1, 30, 0.2)
        faces = [
            Tracklet(
                number,
                times,
                np.tile([100.0 * place, 50, 60, 60], (len(times), 1)),
                np.ones(len(times), bool),
                np.stack([embedding(person, 1, rng, 0.6) for _ in range(4)]),
                np.ones(4),
            )
            for place, (person, number) in enumerate(tracks.items())
        ]
        yield Evidence(start, start + 30, speech, faces)


def follow(model, *recordings, enrolled=True):
    session = Session(model.store, model if enrolled else None)
    for number, blocks in enumerate(recordings):
        for block in blocks:
            session.add(block)
        session.flush(Source(Path(f"{number}.mp4")))
    return session.tables()


def heard(tables, file=0):
    """The name or label of each turn, in time order."""
    turns = tables.speech[tables.speech["path"] == f"{file}.mp4"].sort_values("start")
    return (turns["person"] + turns["stranger"]).to_list()


def seen(tables, file=0):
    """The names or labels in view, from left to right."""
    faces = tables.faces[tables.faces["path"] == f"{file}.mp4"].sort_values("x")
    return (faces["person"] + faces["stranger"]).unique().tolist()
