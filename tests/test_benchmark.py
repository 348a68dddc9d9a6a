import base64
import re
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

import avreid
from avreid.errors import RunError
from avreid.evaluation import benchmark_jobs
from avreid.reports.table import Table
from avreid.runtime.outputs import BENCHMARK_FOLDER
from tests.helpers import PRECOMPUTED, SMALL, read_csv, write_feature_data

NAMES = ["007", "NA", "<script>alert(1)</script>", "=1+1", r"$\x$ & 50%_|", "../Zoë [red]"]
QUICK = [*PRECOMPUTED, "benchmark.constant_rhos=[0,1]", "benchmark.adaptive_rhos=[paper]"]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("benchmark")
    data = write_feature_data(folder / "data", NAMES, ("1", "<b>$x^$", "@far"))
    words = [*QUICK, "benchmark.sources=[1]", "benchmark.tuned_on=[007,NA]"]
    return avreid.benchmark(data, folder / "out", overrides=words)


def test_every_cell_method_and_file_is_there(finished):
    cells = finished.table.groupby(["enrol", "test"], sort=False).size()
    assert [(enrol == "1", enrol == test) for enrol, test in cells.index] == [
        (True, True),
        (True, False),
        (True, False),
        (False, True),
        (False, True),
    ]
    assert set(cells) == {15 * 3}
    files = {path.relative_to(finished.folder).as_posix() for path in finished.folder.rglob("*")}
    assert {
        "figures/fig7-rho.pdf",
        "tables/table1.tex",
        "tables/table1.md",
        "open_set.csv",
    } <= files
    assert not any("unfinished" in name for name in files)
    assert finished.summary["fused_untuned"].notna().all()


def test_only_a_folder_of_its_own_files_may_be_overwritten(finished, tmp_path):
    folder = shutil.copytree(finished.folder, tmp_path / "out")
    assert BENCHMARK_FOLDER.choose(folder, overwrite=True) == folder
    (folder / "figures/mine.pdf").touch()
    with pytest.raises(RunError, match=r"did not write \(figures/mine\.pdf"):
        BENCHMARK_FOLDER.choose(folder, overwrite=True)


def test_the_ends_of_the_rho_sweep_are_cross_and_base(finished):
    sweep, table = finished.tables["rho_sweep"], finished.table
    for rho, method in (("0", "cross"), ("1", "base"), ("paper", "kld")):
        assert (
            sweep[sweep["rho"] == rho]["fused"].tolist()
            == table[table["method"] == method]["fused"].tolist()
        )


def test_all_methods_see_the_same_orders(finished):
    orders = {}
    for row in read_csv(finished.folder / "predictions.csv"):
        orders.setdefault(row["method"], []).append((row["path"], row["start"]))
    assert len(set(map(tuple, orders.values()))) == 1


def test_names_stay_text(finished):
    page = (finished.folder / "report.html").read_text(encoding="utf-8")
    pictures = [base64.b64decode(data).decode() for data in re.findall(r"base64,([^\"]+)", page)]
    assert not any("<script" in text or "<b>$" in text for text in (page, *pictures))
    assert any("&lt;script&gt;" in picture for picture in pictures)
    assert not re.search(r"(src|href)=\"(?!data:)", page)
    people = {row["person"] for row in read_csv(finished.folder / "predictions.csv")}
    assert people == {*NAMES, "'=1+1"} - {"=1+1"}
    for path in finished.folder.glob("*.csv"):
        assert not any(
            cell.startswith(("=", "@")) for row in read_csv(path) for cell in row.values()
        )


def test_markdown_and_latex_escapes():
    table = Table("t", "T", "", ["name"], [[r"[a]|$\b_&<"]])
    assert r"| \[a\]\|\$\\b\_\&\< |" in table.markdown()
    assert r"{[}a]\textbar{}\$\textbackslash{}b\_\&\textless{} \\" in table.latex()


def test_an_interrupted_benchmark_resumes_and_never_mixes_settings(
    feature_data, tmp_path, monkeypatch
):
    def benchmark(name, *words):
        return avreid.benchmark(
            feature_data,
            tmp_path / name,
            methods=["base", "cross"],
            overrides=[*QUICK, "workers=1", *words],
        )

    ran, allowed = [], 2

    def counted(job):
        if len(ran) == allowed:
            raise KeyboardInterrupt
        ran.append(job.cell.tests)
        benchmark_jobs.run_cell(job)

    benchmark("whole")
    monkeypatch.setattr("avreid.commands.benchmark.run_cell", counted)
    with pytest.raises(KeyboardInterrupt):
        benchmark("out")
    with pytest.raises(RunError, match="other settings or data"):
        benchmark("out", "adapt.rate=0.1")
    allowed = 99
    benchmark("out")
    assert len(ran) == 3
    for name in ("results.csv", "predictions.csv"):
        assert (tmp_path / "out" / name).read_bytes() == (tmp_path / "whole" / name).read_bytes()


@pytest.fixture
def cluster(tmp_path):
    """A scheduler's address and two workers, all on loopback."""
    from distributed import Client

    def start(*words):
        common = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        file = ["--scheduler-file", tmp_path / "scheduler.json"]
        return subprocess.Popen(
            [Path(sys.executable).with_name("dask"), *words, *common, *file],
            stderr=subprocess.DEVNULL,
        )

    processes = [
        start("scheduler", "--port", "0"),
        *(start("worker", "--nthreads", "1", "--no-nanny") for _ in range(2)),
    ]
    try:
        with Client(scheduler_file=str(tmp_path / "scheduler.json"), timeout=60) as client:
            client.wait_for_workers(2, timeout=60)
            address = client.scheduler.address
        yield address, processes[1]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_cluster_gives_the_local_results_though_a_worker_dies(media_data, cluster, tmp_path):
    address, victim = cluster

    def benchmark(name, *words):
        words = [
            *SMALL,
            f"cache.dir={tmp_path / name}-cache",
            "benchmark.constant_rhos=[0.5]",
            *words,
        ]
        avreid.benchmark(media_data, tmp_path / name, methods=["base", "kld"], overrides=words)
        return [
            (tmp_path / name / file).read_bytes() for file in ("results.csv", "predictions.csv")
        ]

    def kill_midway():
        for _ in range(2400):
            if len(list(tmp_path.glob("remote-cache/media/*/*/*.npz"))) >= 12:
                return victim.kill()
            time.sleep(0.05)

    threading.Thread(target=kill_midway, daemon=True).start()
    remote = benchmark("remote", f"cluster={address}")
    assert victim.poll() is not None
    assert remote == benchmark("local")
