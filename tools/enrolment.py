"""The tables of docs/enrol.md: how well people are named, by how they were enrolled.

    python -m tools.enrolment afterwards CONVERSATIONS MODELS [FIRST_SCENE]
    python -m tools.enrolment photos PHOTOS MODELS [tuning]

`afterwards` diarizes one scene, by default the fourth, names its strangers by the truth, and
identifies the next two. `photos` enrols the last fifty people, and takes the first fifty for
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


def afterwards(work: Path, data: Path, settings: dict[str, Any], first: str = "4") -> None:
    named, *later = sorted(data.glob("scenes/*.mp4"))[int(first) - 1 :][:3]
    truth, found = pd.read_csv(data / "truth.csv"), avreid.diarize(named, work / "out", **settings)
    names = true_names(found.timeline, truth[truth["path"].str.endswith(named.name)])
    # Somebody with no clip is a stranger to both runs.
    names = {label: name for label, name in names.items() if (data / "enrol" / name).exists()}
    print(f"{named.name}: {names}\n")
    runs = {"`enrol --from`": avreid.enrol(work / "from", from_output=found.folder, names=names)}
    seen = {names.get(label) for label in found.faces["stranger"]}
    for person in sorted(set(names.values())):
        clips, only = data / "enrol" / person, None if person in seen else "audio"
        runs["Clips"] = avreid.enrol(work / "clips", person, clips, **settings)
        runs["Clips, with the wearer by voice only"] = avreid.enrol(
            work / "alike", person, clips, only=only, **settings
        )
    print("| Enrolled by | Who speaks | Who is seen |\n|---|--:|--:|")
    for title, run in runs.items():
        output = avreid.identify(run, later, work / f"{run.folder.name}-out").folder
        errors = avreid.score(output, data / "truth.csv").total["identification_error"]
        print(f"| {title} | " + " | ".join(f"{error:.1f}%" for error in errors) + " |")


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
