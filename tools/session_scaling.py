"""Deciding who is who, at ten times the size: python -m tools.session_scaling

The evidence is synthetic, and is made before the clock starts: embeddings of made-up people, with
no sound or picture to decode. Each figure comes from a new process.
"""

import multiprocessing
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import avreid
from avreid.conversation.evidence import Evidence
from avreid.runtime.parallel import without_spinning
from tests.conversations import enrolled_run, follow, recording
from tools.scaling import measure

FIRST_STRANGER, BLOCKS, PASSING = 5000, 8, 10


def company(faces: int) -> Iterator[Evidence]:
    """Four minutes in which two enrolled people and some strangers stay in view, and take turns."""
    people = [0, 1, *range(FIRST_STRANGER, FIRST_STRANGER + faces - 2)]
    return recording(np.random.default_rng(0).choice(people, 10 * BLOCKS).tolist(), people)


def passers_by(strangers: int) -> Iterator[Evidence]:
    """Ten new strangers every half minute, one of whom talks with an enrolled person."""
    for block in range(strangers // PASSING):
        group = range(FIRST_STRANGER + PASSING * block, FIRST_STRANGER + PASSING * (block + 1))
        yield from recording([0, group[0]] * 5, [0, *group], seed=block, first_block=block)


@without_spinning()
def decide(run: Path, blocks: list[Evidence]) -> str:
    """With the threads that `identify` has."""
    model, start = avreid.load(run), time.process_time()
    _, megabytes = measure(partial(follow, model, blocks))
    return f"{time.process_time() - start:.1f} s, {megabytes:,.0f} MB"


def main() -> None:
    print("| Work | Usual size | Ten times |\n|---|--:|--:|")
    with TemporaryDirectory() as work:
        runs = {}
        for people in 100, 1000:
            (folder := Path(work, str(people))).mkdir()
            runs[people] = enrolled_run(folder, people).folder
        for title, *cases in (
            ("3 and 30 faces in view", (100, company(3)), (100, company(30))),
            ("100 and 1,000 people enrolled", (100, company(3)), (1000, company(3))),
            ("200 and 2,000 strangers met", (100, passers_by(200)), (100, passers_by(2000))),
        ):
            cells = []
            for people, blocks in cases:
                with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
                    cells.append(pool.submit(decide, runs[people], list(blocks)).result())
            print("|", " | ".join([title, *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
