"""Whether features are counts is declared, except in format 1 runs, which went by their sign."""

import shutil
from pathlib import Path

import pytest

from avreid.adaptation.views import make_setup
from avreid.config import load_settings
from avreid.runs.run import open_run

FORMAT_1 = Path(__file__).parent / "data/run-format-1"


def counts(run, settings):
    return [
        enrolled.counts for enrolled in make_setup(run.models, run.enrolment, settings).enrolled
    ]


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ([], [False, True]),
        (["video.counts=false", "audio.counts=true"], [True, False]),
        (["video.features=precomputed"], [False, False]),
        (["video.features=precomputed", "video.counts=true"], [False, True]),
    ],
)
def test_the_extractor_or_the_setting_decides(overrides, expected):
    assert counts(open_run(FORMAT_1), load_settings(None, overrides)) == expected


def test_a_format_1_run_of_precomputed_histograms_still_has_counts(tmp_path):
    folder = shutil.copytree(FORMAT_1, tmp_path / "run")
    for path in folder / "settings.yaml", folder / "run.json":
        path.write_text(path.read_text().replace("histogram", "precomputed"))
    run = open_run(folder)
    assert counts(run, run.settings) == [False, True]
