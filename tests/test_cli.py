import shutil
import signal
import subprocess
import sys
import time

import pytest

from avreid.cli import main
from avreid.runtime.outputs import DEMO_FOLDER
from tests.helpers import SMALL, read_csv, voice, write_media


@pytest.fixture
def run_cli(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run_cli(*words):
        monkeypatch.setattr(sys, "argv", ["avreid", *map(str, words)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, "".join(capsys.readouterr())

    return run_cli


def test_every_command(run_cli, media_data, tmp_path):
    clip = media_data / "street/synthetic-4.mp4"
    for words, expected in [
        (["extract", media_data], "street"),
        (
            ["fit", *SMALL, media_data, "--enrol", "studio"],
            "studio: 12 segments enrol, 8 are left to test",
        ),
        (
            [
                "adapt-test",
                "run",
                "stream.orders=2",
                "--test",
                "street",
                "--method",
                "base",
                "--method",
                "kld",
            ],
            "mismatched",
        ),
        (["forget", "run", "synthetic-4"], "knows 3 people"),
        (["enrol", "run", "[bold]a=b", clip, "--voice-only"], "knows 4 people"),
        (["identify", "run", clip, "--save", "identify.false_alarm=1"], "[bold]a=b"),
        (["reset", "run"], "Deleted 1"),
        (["benchmark", media_data, "--method", "base", *SMALL], "report.html"),
        (["plugins"], "avreid-example"),
    ]:
        code, output = run_cli(*words)
        assert (code, expected in output) == (0, True), output
    assert len(read_csv(tmp_path / "out/results.csv")) == 4


def test_the_demo(run_cli, tmp_path):
    code, output = run_cli("demo", "stream.orders=2")
    assert code == 0 and "synthetic" in output
    rows = read_csv(tmp_path / "demo/out/results.csv")
    assert {row["method"] for row in rows} == {"base", "kld", "memory"}
    assert all(float(row["fused"]) > 80 for row in rows if row["test"] == "studio")
    for report in ("out", "timeline"):
        assert "Synthetic data" in (tmp_path / "demo" / report / "report.html").read_text("utf-8")
    # It may be overwritten, until it holds a file of the user's.
    DEMO_FOLDER.check(tmp_path / "demo", overwrite=True)
    (tmp_path / "demo/timeline/elan/mine.eaf").touch()
    code, output = run_cli("demo", "--overwrite")
    assert code and "mine.eaf" in output


@pytest.mark.parametrize(
    ("files", "words", "message"),
    [
        ({}, ["nowhere"], "nowhere does not exist"),
        ({}, ["seed=1"], "DATA is missing"),
        ({"a": "good", "b": "broken"}, ["data"], "b/clip.mp4: damaged"),
        ({"a": "good", "b": "silent"}, ["data"], "No usable enrolment for b"),
        ({"a": "good"}, ["data", "segments.second=2"], "Did you mean segments.seconds"),
        (
            {"a": "good"},
            ["data", "audio.features=xvector"],
            "Unknown audio_features plugin xvector",
        ),
        ({"a": "good"}, ["data", "-c", "depe"], "neither a file nor a preset"),
        ({"a": "good", "b": "silent"}, ["data", "--enrol", "C9"], "no condition C9"),
        ({"a": "good", "b": "silent"}, ["data", "device=cuda:99"], "device=cuda:99"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_no_run(
    run_cli, media_data, tmp_path, files, words, message
):
    for person, kind in files.items():
        clip = tmp_path / "data" / person / "clip.mp4"
        clip.parent.mkdir(parents=True)
        if kind == "good":
            shutil.copy(media_data / "studio/synthetic-1.mp4", clip)
        elif kind == "silent":
            write_media(clip, sound=0 * voice())
        else:
            clip.write_bytes(b"nonsense")
    code, output = run_cli("fit", *words, "-o", "run")
    assert code == 1 and message in output and output.count("Error:") == 1
    assert {path.name for path in tmp_path.iterdir()} <= {"data"}


def test_conditions_are_never_pooled_unasked(run_cli, media_data):
    assert "Choose one with --enrol" in run_cli("fit", media_data)[1]


@pytest.mark.parametrize(
    "words", [["--help"], ["fit", ".", "video.fps=-1"], ["adapt-test", ".", "--method", "x"]]
)
def test_help_and_argument_errors_import_nothing_heavy(words):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "avreid", *words], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "numpy", "av", "pandas"}
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_command_fails_and_leaves_nothing(feature_run, tmp_path, stop):
    words = [
        "adapt-test",
        feature_run,
        "-o",
        tmp_path / "out",
        "--method",
        "kld",
        "stream.kind=long",
        "stream.length=100000",
    ]
    # A shell's background job ignores Ctrl-C, and the command would inherit that.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    process = subprocess.Popen(
        [sys.executable, "-m", "avreid", *words], stderr=subprocess.PIPE, text=True
    )
    signal.signal(signal.SIGINT, previous)
    try:
        while not any(tmp_path.iterdir()) and process.poll() is None:
            time.sleep(0.1)
        time.sleep(1.5)
        process.send_signal(stop)
        _, errors = process.communicate(timeout=60)
    finally:
        process.kill()
    assert process.returncode not in (0, None) and "Traceback" not in errors
    assert not any(tmp_path.iterdir())
