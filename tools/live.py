"""The tables of docs/live.md: live sessions on the scenes at 720p, beside `identify`.

python -m tools.live CONVERSATIONS MODELS WORK [--paced] [SCENE...]

CONVERSATIONS holds `scenes`, `enrol` and `truth.csv`. A SCENE is a number; by default 1 to 3 and
4 to 6 are reported apart. Replays are unpaced, so delays are in recording time. With --paced,
`avreid live` plays the scenes at their own pace instead: run that on a quiet machine.
"""

import logging
import sys
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import avreid
from avreid.commands.live import replay_into
from avreid.commands.live_session import LiveSession
from avreid.conversation.evidence import Evidence
from avreid.conversation.live_updates import Update
from avreid.evaluation.diarization_error import Stretch
from avreid.evaluation.truth import read_truth
from avreid.media.feed import Sound
from avreid.reports.exports import lanes
from avreid.reports.timeline_files import Identified
from tools import live_measures as measures
from tools.footage import scale

LIMITS = {"seen": 1.0, "heard": 2.0}


class Trials:
    def __init__(self, conversations: Path, models: str, work: Path) -> None:
        self._conversations, self._models, self._work = conversations, models, work
        self._truth: dict[tuple[str, str], list[Stretch]] = defaultdict(list)
        for name, kind, stretch in read_truth(conversations / "truth.csv"):
            self._truth[Path(name).name, kind].append(stretch)
        self._people = sorted(path.stem for path in (conversations / "enrol").iterdir())

    def scene(self, number: str) -> Path:
        [path] = (self._conversations / "scenes").glob(f"{number}-*")
        return scale(path, self._work / "720p" / path.name, 720)

    def run(self, people: Sequence[str] = ()) -> Path:
        people = people or self._people
        if not (folder := self._work / "-".join(people)).exists():
            overrides = [f"models.dir={self._models}", f"data.people=[{','.join(people)}]"]
            overrides.append("segments.enrol=all")
            data = self._conversations / "enrol"
            avreid.fit(data, folder, config="configs/local-onnx.yaml", overrides=overrides)
        return folder

    def column(self, numbers: Sequence[str]) -> dict[str, str]:
        sums: dict[str, Any] = defaultdict(int)
        delays: dict[str, list[float]] = defaultdict(list)
        for path in map(self.scene, numbers):
            with TemporaryDirectory() as scratch:
                for name, value in self._measure(path, Path(scratch), delays).items():
                    sums[name] = sums[name] + np.array(value)
        column = {"CPU seconds a second of footage": f"{np.divide(*sums.pop('cpu')):.2f}"}
        for kind, what in (("seen", "Faces"), ("heard", "Turns")):
            own, limit = np.array(delays[kind]), LIMITS[kind]
            column[f"{what}: median delay (s)"] = f"{np.median(own):.2f}"
            column[f"{what} named within {limit:g} s"] = f"{(own <= limit).sum()} of {len(own)}"
            column[f"{what} never named"] = f"{np.isinf(own).sum()} of {len(own)}"
        for name, (part, whole) in sums.items():
            column[name] = f"{100 * part / whole:.1f}" if "%" in name else f"{part} of {whole}"
        return column

    def _measure(self, path: Path, scratch: Path, delays: dict[str, list[float]]) -> dict[str, Any]:
        seen, heard = (self._truth[path.name, kind] for kind in LIMITS)
        session = avreid.live_session(self.run(), scratch / "live")
        updates, log, seconds = _unpaced(session, path)
        written, whole = session.close(), avreid.identify(self.run(), path, scratch / "identify")
        assert written
        for kind, truth in (("seen", seen), ("heard", heard)):
            delays[kind] += measures.delays(updates, truth, self._people, kind)
        answers = {
            "Who is seen, as shown": (seen, measures.shown(updates)),
            "Who is seen, as written": (seen, _stretches(written, "seen")),
            "Who is seen, `identify`": (seen, _stretches(whole, "seen")),
            "Who speaks, as first said": (heard, measures.first_said(updates)),
            "Who speaks, in finished turns": (heard, measures.finished(updates)),
            "Who speaks, as written": (heard, _stretches(written, "heard")),
            "Who speaks, `identify`": (heard, _stretches(whole, "heard")),
        }
        found = {"cpu": (seconds, updates[-1].time)} | {
            f"{name} (error, %)": measures.errors(*pair, self._people)
            for name, pair in answers.items()
        }
        for name in ("Who is seen, as shown", "Who speaks, as first said"):
            truth, answer = answers[name]
            found[f"{name}: wrong names (%)"] = measures.wrongly_named(answer, truth, self._people)
        for name, tables in (("live", written), ("`identify`", whole)):
            found[f"Turns taught wrongly, {name}"] = measures.wrongly_taught(
                tables.taught[0], heard
            )

        # With only absent people enrolled, every name is a false alarm.
        present = {stretch.label for stretch in (*seen, *heard)}
        absent = [person for person in self._people if person not in present]
        alone = _decide_again(avreid.live_session(self.run(absent)), log)
        said = [*measures.shown(alone), *measures.first_said(alone), *measures.finished(alone)]
        whole = avreid.identify(self.run(absent), path, scratch / "strangers")
        filed = [*_stretches(whole, "seen"), *_stretches(whole, "heard")]
        for name, own in (("live", said), ("`identify`", filed)):
            names = {stretch.label for stretch in own} & set(absent)
            found[f"Strangers ever named, {name}"] = len(names), len(present)
            found[f"Strangers' time under a name, {name} (%)"] = measures.named_share(own, absent)
        labels = {stretch.label for stretch in said} - {"?", *absent}
        found["Labels announced, for so many strangers"] = len(labels), len(present)
        return found

    def paced(self, number: str) -> None:
        lags, path = [], self.scene(number)
        with TemporaryDirectory() as scratch:
            found = avreid.live(
                self.run(),
                path,
                Path(scratch, "live"),
                on_update=lambda update: lags.append(time.monotonic() - update.time),
            )
        late = np.array(lags) - min(lags)
        wrong, true = measures.errors(
            self._truth[path.name, "heard"], _stretches(found, "heard"), self._people
        )
        print(
            f"{path.name}: updates came {np.median(late):.2f} s later than the promptest (median),"
            f" and at worst {late.max():.2f} s. Error on who speaks: {100 * wrong / true:.1f}%."
        )


def _unpaced(
    session: LiveSession, path: Path
) -> tuple[list[Update], list[tuple[Evidence, float]], float]:
    """The updates, the evidence behind each, and the CPU seconds, which include decoding."""
    updates, log, decide = [], [], session._decide
    session._decide = lambda evidence: log.append((evidence, session._used)) or decide(evidence)
    session.warm_up()
    pieces, start = replay_into(session, path), time.process_time()
    for piece in pieces:
        if isinstance(piece, Sound):
            updates += session.push_sound(piece.channels.T, piece.rate)
        else:
            updates += session.push_frame(piece.image(), piece.time)
    return updates + session.flush(), log, time.process_time() - start


def _decide_again(session: LiveSession, log: Sequence[tuple[Evidence, float]]) -> list[Update]:
    """Evidence does not depend on who is enrolled, so the footage need not be watched twice."""
    updates = []
    for evidence, session._used in log:
        updates.append(session._decide(evidence))
    return updates


def _stretches(found: Identified, kind: str) -> list[Stretch]:
    people = lanes(found.timeline)
    return [Stretch(*span, lane.label) for lane in people for span in getattr(lane, kind)]


def main(conversations: str, models: str, work: str, *words: str) -> None:
    # It is by a warning that `live` tells of dropped frames.
    logging.basicConfig(format="%(message)s")
    trials = Trials(Path(conversations), models, Path(work))
    numbers = [word for word in words if word != "--paced"]
    if "--paced" in words:
        for number in numbers or "123456":
            trials.paced(number)
        return
    groups = [numbers] if numbers else ["123", "456"]
    columns = [trials.column(group) for group in groups]
    print("| |", " | ".join(f"Scenes {', '.join(group)}" for group in groups), "|")
    print("|---|" + "--:|" * len(groups))
    for name in columns[0]:
        print("|", " | ".join([name, *(column[name] for column in columns)]), "|")


if __name__ == "__main__":
    main(*sys.argv[1:])
