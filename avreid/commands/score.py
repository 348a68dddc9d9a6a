"""The `score` verb."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import pandas as pd

from avreid._internal.progress import log
from avreid._internal.storage import user_path
from avreid.errors import DataError, listing
from avreid.evaluation.diarization_error import Errors, Stretch, count_errors
from avreid.evaluation.truth import read_truth
from avreid.reports.exports import lanes
from avreid.reports.scores import Score
from avreid.reports.timeline_reader import read_output_table, read_sources
from avreid.runtime.outputs import StrPath


def score(output: StrPath, truth: StrPath) -> Score:
    """Compare what `identify` or `diarize` wrote in `output` with an RTTM or CSV file.

    Recordings that are in only one of the two are left out.
    """
    folder, truth_path = user_path(output), user_path(truth)
    sources, timeline = read_sources(folder), read_output_table(folder, "timeline")
    stretches = read_truth(truth_path)
    names = dict.fromkeys(stretch.recording for stretch in stretches)
    keys = _match(list(names), sources["recordings"], truth_path.parent)
    if not keys:
        raise DataError(
            f"{truth} is about {listing(names, 3)}, but {output} is about"
            f" {listing((own['key'] for own in sources['recordings']), 3)}."
        )
    if unscored := [own["key"] for own in sources["recordings"] if own["key"] not in keys.values()]:
        log.warning("Not scored, as %s does not mention them: %s.", truth, listing(unscored))
    if unmatched := [name for name in names if name not in keys]:
        log.info("Left out, as they are not in %s: %s.", output, listing(unmatched))

    true: defaultdict[tuple[str, str], list[Stretch]] = defaultdict(list)
    # A name that differs only by case cannot be somebody else's.
    enrolled = {name.casefold(): name for name in sources["enrolled"]}
    for name, kind, stretch in stretches:
        if name in keys:
            label = enrolled.get(stretch.label.casefold(), stretch.label)
            true[kind, keys[name]].append(stretch._replace(label=label))
    paths = {own["key"]: own["path"] for own in sources["recordings"]}
    by_path: dict[str, pd.DataFrame] = dict(list(timeline.groupby("path")))
    rows = []
    for (kind, key), own in sorted(true.items()):
        people = lanes(by_path.get(paths[key], timeline[:0]))
        answer = [Stretch(a, b, lane.label) for lane in people for a, b in getattr(lane, kind)]
        errors = count_errors(own, answer, set(sources["enrolled"]))
        rows += [(kind, key, person, *parts) for person, parts in errors.items()]
    return Score(pd.DataFrame(rows, columns=["kind", "file", "person", *Errors._fields]))


def _match(
    names: Sequence[str], recordings: Sequence[Mapping[str, Any]], folder: Path
) -> dict[str, str]:
    """The key of the recording that each of the truth's names means, where there is one."""
    exact = {own["key"]: own["key"] for own in recordings}
    exact |= {os.path.realpath(own["path"]): own["key"] for own in recordings}
    keys = {
        name: key
        for name in names
        if (key := exact.get(os.path.realpath(folder / name)) or exact.get(name))
    }
    # The truth may have been written on another machine, or kept in another folder.
    rest = [own for own in recordings if own["key"] not in keys.values()]
    for own in rest:
        path = Path(own["path"])
        alike = [
            n for n in names if n not in keys and PurePosixPath(n).name in (path.name, path.stem)
        ]
        namesakes = [other for other in rest if Path(other["path"]).name == path.name]
        if len(alike) > 1 or len(namesakes) > 1:
            alike = [name for name in alike if "/" in name and path.as_posix().endswith(f"/{name}")]
        keys |= dict.fromkeys(alike[:1], own["key"])
    return keys
