"""The docs' examples run, and their references hold."""

import re
import shlex
import shutil
import sys
from dataclasses import asdict
from importlib import import_module
from pathlib import Path

import pytest

from avreid.cli import main
from avreid.config import Settings, loading
from tests.helpers import CALIBRATED, SMALL, voice, write_media

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, *languages):
    found = re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)
    return [(language, code) for language, code in found if language in languages]


def examples(page):
    """Blocks that work on a user's own `clips`. Those that need other data are marked as text."""
    found = blocks(page, "sh", "python")
    return [(language, code) for language, code in found if language != "sh" or "avreid" in code]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if examples(page)], ids=lambda page: page.name
)
def test_examples_run(page, media_data, talk, tmp_path, monkeypatch):
    for number, person in enumerate(("alice", "bob", "carol"), 1):
        (tmp_path / "clips" / person).mkdir(parents=True)
        shutil.copy(media_data / f"studio/synthetic-{number}.mp4", tmp_path / "clips" / person)
    shutil.copy(media_data / "street/synthetic-1.mp4", tmp_path / "day.mp4")
    write_media(tmp_path / "my-voice.m4a", sound=voice(7, 10))
    for day in ("monday", "tuesday"):
        shutil.copy(talk, tmp_path / f"{day}.mp4")
    for _, truth in blocks(page, "csv"):
        (tmp_path / "truth.csv").write_text(truth)
    # In place of `deep`, features that need no download and tell synthetic people apart.
    presets = shutil.copytree(loading.PRESETS, tmp_path / "presets")
    lines = (word.replace("=", ": ") for word in (*CALIBRATED, *SMALL[:2]))
    (presets / "deep.yaml").write_text("\n".join(lines))
    monkeypatch.setattr(loading, "PRESETS", presets)
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for language, code in examples(page):
        if language == "python":
            exec(code, names)
            continue
        for line in code.splitlines():
            monkeypatch.setattr(sys, "argv", shlex.split(line, comments=True))
            with pytest.raises(SystemExit, match=r"^0$"):
                main()


def test_the_tutorial_builds_the_example_package():
    folder = ROOT / "plugins/avreid-example"
    files = ("avreid_example.py", "pyproject.toml", "tests/test_example.py")
    shown = [code for _, code in blocks(ROOT / "docs/plugins.md", "py", "toml")]
    assert shown == [(folder / name).read_text() for name in files]


def test_every_setting_is_documented():
    text = (ROOT / "docs/settings.md").read_text(encoding="utf-8")
    for name, value in asdict(Settings()).items():
        for key in (
            [f"{name}.{key}" for key in value] if value and isinstance(value, dict) else [name]
        ):
            assert f"`{key}`" in text


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    for page in PAGES:
        links = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8"))
        for file, anchor in links:
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name}: {file}"
            assert not anchor or anchor in anchors(target), f"{page.name}: {file}#{anchor}"


def test_the_walk_through_shows_the_reference_method():
    shown = blocks(ROOT / "docs/new-method.md", "python")[0][1]
    assert shown == (ROOT / "tools/eq10.py").read_text()


@pytest.mark.parametrize("module", ["avreid.plugin", "avreid.lightning"])
def test_every_public_name_is_documented(module):
    text = (ROOT / "docs/python.md").read_text(encoding="utf-8")
    assert [name for name in import_module(module).__all__ if f"`{name}`" not in text] == []
