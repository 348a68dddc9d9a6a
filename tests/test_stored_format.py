"""A format 1 run of synthetic people, with adapted states, that every release must open whole.

Never write `data/run-format-1` again. A new format gets a folder of its own beside it.
"""

import json
import shutil
from pathlib import Path

import pytest

import avreid
from avreid.modality import each
from tests.helpers import EVERYONE

DATA = Path(__file__).parent / "data"
EXPECTED = json.loads((DATA / "run-format-1.json").read_text())


@pytest.fixture
def run(tmp_path):
    return shutil.copytree(DATA / "run-format-1", tmp_path / "run")


def posteriors(model):
    """Of a blend of two enrolled people, so that none is close to 0 or 1."""
    features = model.run.enrolment.features
    blend = each(lambda m: (features.of(m)[0][:1] + features.of(m)[-1][:1]) / 2)
    return [top[person] for top in model.step_features(blend).top for person in model.people]


@pytest.mark.parametrize("method", ["memory", "kld"])
@pytest.mark.parametrize("state", ["enrolled", "adapted"])
def test_it_answers_as_it_did_when_it_was_saved(run, method, state):
    model = avreid.load(run, method=method, fresh=state == "enrolled", overrides=EVERYONE)
    assert model.people == ["synthetic-1", "synthetic-2", "synthetic-3"]
    assert model.steps == EXPECTED[method][state]["steps"]
    assert posteriors(model) == pytest.approx(EXPECTED[method][state]["posteriors"], abs=1e-4)


def test_its_state_can_be_rebuilt_from_the_journal(run):
    model = avreid.load(run, overrides=[*EVERYONE, "options.methods.memory.capacity=64"])
    assert posteriors(model) == pytest.approx(EXPECTED["memory"]["adapted"]["posteriors"], abs=1e-4)


def test_it_still_takes_footage_and_people(run, media_data, tmp_path):
    avreid.enrol(run, "synthetic-4", media_data / "studio/synthetic-4.mp4")
    avreid.identify(
        run, media_data / "studio/synthetic-1.mp4", tmp_path / "out", save=True, overrides=EVERYONE
    )
    assert avreid.load(run, overrides=EVERYONE).steps == EXPECTED["memory"]["adapted"]["steps"] + 5
