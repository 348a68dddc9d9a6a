"""The tables of docs/enrol.md: how well people are named, by how they were enrolled.

    python -m tools.enrolment afterwards CONVERSATIONS MODELS [SCENE...]
    python -m tools.enrolment photos PHOTOS MODELS [tuning]

`afterwards` diarizes each scene in turn, names its strangers by the truth, and identifies the other
two scenes of the same people. `photos` enrols the last fifty people, and takes the first fifty for
strangers; `tuning` splits the first fifty instead.
"""

import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import avreid
from avreid.errors import DataError

ENROLLED_PHOTOS, PHOTO_SIDE = 2, 250


def true_names(timeline: pd.DataFrame, truth: pd.DataFrame) -> dict[str, str]:
    """For each label, who is seen when it is seen. If it never is, who speaks when it speaks."""
    times = np.arange(0, timeline["end"].max(), 0.1)[:, None]

    def during(rows: pd.DataFrame) -> np.ndarray:
        return ((rows["start"].to_numpy() <= times) & (times < rows["end"].to_numpy())).any(1)

    names = {}
    for label, rows in timeline[timeline["stranger"] != ""].groupby("stranger"):
        kind, column = ("seen", "visible") if rows["visible"].any() else ("heard", "speaking")
        own = during(rows[rows[column] == 1])
        people = {name: during(r) for name, r in truth[truth["kind"] == kind].groupby("person")}
        shares = {name: (own & true).sum() / (own | true).sum() for name, true in people.items()}
        names[str(label)] = str(max(shares, key=shares.__getitem__))
    return names


def afterwards(work: Path, data: Path, settings: dict[str, Any], *numbers: str) -> None:
    scenes = sorted(data.glob("scenes/*.mp4"))
    print("| Named in | Wearer | `enrol --from` | Clips | Clips, wearer by voice only |")
    print("|---|---|--:|--:|--:|")
    for index in (int(number) - 1 for number in numbers or "123456"):
        named, half = scenes[index], scenes[index // 3 * 3 :][:3]
        wearer, runs = _enrolled_three_ways(work / named.stem, named, data, settings)
        cells = [f"Scene {index + 1}", wearer]
        for run in runs:
            found = avreid.identify(run, [s for s in half if s != named], f"{run}-out")
            errors = avreid.score(found.folder, data / "truth.csv").total["identification_error"]
            cells.append(" / ".join(f"{error:.1f}" for error in errors))
        print("|", " | ".join(cells), "|", flush=True)


def _enrolled_three_ways(
    work: Path, scene: Path, data: Path, settings: dict[str, Any]
) -> tuple[str, list[Path]]:
    """The wearer's name, and runs in the order of the table's columns."""
    truth, found = pd.read_csv(data / "truth.csv"), avreid.diarize(scene, work / "out", **settings)
    names = true_names(found.timeline, truth[truth["path"].str.endswith(scene.name)])
    # Somebody with no clip is a stranger to all three runs.
    names = {label: name for label, name in names.items() if (data / "enrol" / name).exists()}
    unseen = {*names.values()} - {names.get(label) for label in found.faces["stranger"]}
    avreid.enrol(work / "from", from_output=found.folder, names=names)
    for person in sorted({*names.values()}):
        clips, only = data / "enrol" / person, "audio" if person in unseen else None
        avreid.enrol(work / "clips", person, clips, **settings)
        avreid.enrol(work / "alike", person, clips, only=only, **settings)
    return ", ".join(sorted(unseen)), [work / name for name in ("from", "clips", "alike")]


def photos(work: Path, data: Path, settings: dict[str, Any], tuning: str = "") -> None:
    people = sorted(data.iterdir())[: 50 if tuning else None]
    known = people[len(people) // 2 :]
    for person in known:
        try:
            own = sorted(person.iterdir())[:ENROLLED_PHOTOS]
            run = avreid.enrol(work / "run", person.name, own, **settings)
        except DataError as error:
            print(error)
    files = [path for p in people for path in sorted(p.iterdir())[ENROLLED_PHOTOS * (p in known) :]]
    # Shuffled, so that nobody's photos follow one another.
    files = [files[index] for index in np.random.default_rng(0).permutation(len(files))]
    faces = avreid.identify(run, files, work / "out").faces
    offsets = faces[["x", "y"]] + faces[["width", "height"]].to_numpy() / 2 - PHOTO_SIDE / 2
    middle = faces.loc[(offsets**2).sum(axis=1).groupby(faces["path"]).idxmin()]
    answers = dict(zip(middle["path"], middle["person"], strict=True))
    print(f"{len(run.people)} of {len(known)} people are enrolled.\n")
    print("| Photos of | Number | Right name | Wrong name | No name |\n|---|--:|--:|--:|--:|")
    for title, enrolled in (("Enrolled people", True), ("Strangers", False)):
        own = [path for path in files if (path.parent in known) == enrolled]
        given = np.array([answers.get(str(path), "") for path in own])
        right = given == [path.parent.name for path in own]
        shares = right.mean(), ((given != "") & ~right).mean(), (given == "").mean()
        print(f"| {title} | {len(own)} | " + " | ".join(f"{s:.1%}" for s in shares) + " |")


def main(table: str, data: str, models: str, *rest: str) -> None:
    settings = {"config": "configs/local-onnx.yaml", "overrides": {"models.dir": models}}
    with tempfile.TemporaryDirectory() as work:
        measure = {"afterwards": afterwards, "photos": photos}[table]
        measure(Path(work), Path(data).absolute(), settings, *rest)


if __name__ == "__main__":
    main(*sys.argv[1:])
