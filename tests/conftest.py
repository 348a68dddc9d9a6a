import os
import shutil
from pathlib import Path

import hypothesis
import pytest
import torch

import avreid
from avreid.data.synthetic import Figure, write_synthetic_data
from avreid.data.synthetic_conversation import write_conversation
from tests.helpers import EVERYONE, PRECOMPUTED, SCRIPT, SMALL, write_feature_data

hypothesis.settings.register_profile(
    "quick", max_examples=40, derandomize=True, deadline=None, database=None
)
hypothesis.settings.load_profile("quick")
# Two test processes share two cores.
torch.set_num_threads(1)


@pytest.fixture(scope="session", autouse=True)
def isolated(tmp_path_factory):
    """Keep the user's cache and W&B account out of the tests."""
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HOME", os.environ.get("HF_HOME", str(Path.home() / ".cache/huggingface")))
        patch.setenv("XDG_STATE_HOME", str(home / "state"))
        for name in ("XDG_CACHE_HOME", "WANDB_CACHE_DIR", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR"):
            patch.setenv(name, str(home))
        patch.setenv("WANDB_MODE", "offline")
        patch.setenv("WANDB_ERROR_REPORTING", "false")
        yield


@pytest.fixture(scope="session")
def shared():
    if not os.environ.get("AVREID_SHARED"):
        pytest.skip("AVREID_SHARED is not set")
    return Path(os.environ["AVREID_SHARED"])


@pytest.fixture(scope="session")
def feature_data(tmp_path_factory):
    return write_feature_data(tmp_path_factory.mktemp("features"))


@pytest.fixture(scope="session")
def feature_run(feature_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("feature-run")
    return avreid.fit(feature_data, folder, enrol="home", overrides=PRECOMPUTED).folder


@pytest.fixture(scope="session")
def media_data(tmp_path_factory):
    """Four synthetic people in real MP4 files, in the conditions studio and street."""
    folder = tmp_path_factory.mktemp("media")
    write_synthetic_data(folder, people=4, seconds=25)
    return folder


@pytest.fixture(scope="session")
def _media_run(media_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("media-run")
    people = "data.people=[synthetic-1,synthetic-2,synthetic-3]"
    return avreid.fit(
        media_data, folder, enrol="studio", overrides=[*SMALL, *EVERYONE, people]
    ).folder


@pytest.fixture
def media_run(_media_run, tmp_path):
    """A private copy of a run that knows the first three synthetic people."""
    return Path(shutil.copytree(_media_run, tmp_path / "run"))


@pytest.fixture(scope="session")
def talk(tmp_path_factory):
    """A synthetic conversation that follows SCRIPT: two people in view, and one who is not."""
    path = tmp_path_factory.mktemp("talk") / "a talk.mp4"
    write_conversation(path, [Figure.draw(person) for person in range(3)], 2, SCRIPT, 20)
    return path
