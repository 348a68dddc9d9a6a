from pathlib import Path

import numpy as np
import pytest

from avreid.config import Settings, dump_settings, inherit_settings, load_settings
from avreid.config.parsing import read_yaml
from avreid.errors import SettingsError
from avreid.runtime.registry import check_names


def test_the_paper_preset_is_the_default():
    assert load_settings("paper") == load_settings() == Settings()


@pytest.mark.parametrize("recipe", sorted(Path("configs").glob("*.yaml")), ids=str)
def test_every_recipe_loads_and_changes_something(recipe):
    check_names(settings := load_settings(recipe))
    assert settings != Settings()


def test_later_layers_win():
    settings = load_settings(
        ["deep", "configs/qm-gopro.yaml"], ["segments.skip_end=1", "segments.enrol=all"]
    )
    assert settings.video.features == "face-onnx"
    assert (settings.segments.skip_start, settings.segments.skip_end, settings.segments.enrol) == (
        8,
        1,
        "all",
    )


def test_names_stay_text_through_a_run_folder(tmp_path):
    words = ["data.people=[007,no,NA,1e3,'null',Zoë]", "data.layout={condition}/{person}.*"]
    (tmp_path / "s.yaml").write_text(dump_settings(load_settings(None, words)), encoding="utf-8")
    data = inherit_settings(read_yaml(tmp_path / "s.yaml")).data
    assert data.people == ["007", "no", "NA", "1e3", "null", "Zoë"]
    assert data.layout == "{condition}/{person}.*"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_yaml_as_windows_saves_it(tmp_path, encoding):
    (tmp_path / "s.yaml").write_bytes(
        "# Zoë's\r\nvideo.fps: 5\r\ndata:\r\n  people: [Zoë]\r\n".encode(encoding)
    )
    settings = load_settings(tmp_path / "s.yaml")
    assert (settings.video.fps, settings.data.people) == (5, ["Zoë"])


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("segmets.seconds=1", "Unknown setting segmets. Did you mean segments"),
        ("video.fsp=1", "Did you mean video.fps"),
        ("video.fps=fast", "video.fps"),
        ("video.fps=nan", "video.fps must be less than or equal to 240; got nan"),
        ("video.fps=null", "video.fps"),
        ("stream.orders=0", "stream.orders must be greater than or equal to 1; got 0"),
        ("train.audio_layers=[]", "train.audio_layers must have at least 1 item"),
        ("train.audio_layers=8,0", "train.audio_layers must be greater than or equal to 1"),
        ("data.people=[[a]]", "data.people must be a valid string"),
        ("data.people.a=1", "Cannot use the settings .*people"),
        ("device=gpu", "cpu, cuda, cuda:N or mps"),
        ("options.method.kld.rate=1", "Did you mean methods"),
        ("stream.kind=burst", "Did you mean bursty"),
        ("segments.enrol=some", "count above 0, or all"),
        ("video=3", "is a section"),
        ("seed.x=3", "single value"),
        ("options.rho.value=3", "options.rho.PLUGIN.KEY"),
        ("cache.dir=${oc.env:HOME}", "plain values only"),
        ("a." * 5000 + "b=1", "nest at most"),
        ("data.people=" + "[" * 5000, "nest at most"),
    ],
)
def test_a_bad_setting_is_named(word, message):
    with pytest.raises(SettingsError, match=message):
        load_settings(None, [word])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("wandb: {project: '${oc.env:HOME}'}", "plain values only"),
        ("options: {a: &a [1, 1], b: [*a, *a]}", "aliases"),
        ("seed: 1\nseed: 2", "line 2: seed is set twice"),
        ("seed: !!python/object/apply:os.getpid []", "seed must be a valid integer"),
        ("video:\n\tfps: 1", "not valid YAML"),
    ],
)
def test_a_run_folder_cannot_smuggle_anything_in(tmp_path, text, message):
    (tmp_path / "s.yaml").write_text(text)
    with pytest.raises(SettingsError, match=message):
        inherit_settings(read_yaml(tmp_path / "s.yaml"))


def test_a_run_does_not_decide_where_data_is_sent(tmp_path):
    (tmp_path / "s.yaml").write_text("wandb: {mode: online}\ncluster: tcp://127.0.0.1:1\nseed: 4")
    settings = inherit_settings(read_yaml(tmp_path / "s.yaml"))
    assert (settings.wandb.mode, settings.cluster, settings.seed) == ("disabled", None, 4)


def test_numpy_values_and_tildes_are_plain_values():
    changes = {"segments.seconds": np.float64(2), "benchmark.constant_rhos": np.arange(2)}
    settings = load_settings(None, changes | {"wandb.project": "~nobody here"})
    assert (settings.segments.seconds, settings.benchmark.constant_rhos) == (2, [0, 1])
    assert settings.wandb.project == "~nobody here"


def test_no_break_spaces_pasted_from_a_page_are_spaces(tmp_path):
    (tmp_path / "s.yaml").write_text("video:\n\u00a0\u00a0fps:\u00a05\n", encoding="utf-8")
    assert load_settings(tmp_path / "s.yaml").video.fps == 5
