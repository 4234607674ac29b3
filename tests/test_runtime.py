"""The surroundings that a run has to survive: a damaged or unwritable cache, a fork, a signal, a terminal."""

import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from panels import Decay

import posterity as po
from posterity.cli import main

KERNEL = """
from posterity.runtime.compiled import kernel

@kernel
def doubled(x):
    return 2 * x

print(doubled(21), "cached" if doubled.stats.cache_hits else "compiled")
"""
Y = np.random.default_rng(0).normal(size=30)

on_posix = pytest.mark.skipif(os.name != "posix", reason="needs forks and signals")


def run_kernel(folder, **environment):
    if not (folder / "script.py").exists():
        (folder / "script.py").write_text(KERNEL)
    environment = {name: text for name, text in os.environ.items() if name != "NUMBA_CACHE_DIR"} | environment
    done = subprocess.run([sys.executable, folder / "script.py"], env=environment, capture_output=True, text=True)
    assert not done.stderr
    return done.stdout.strip()


def test_an_empty_cache_file_is_replaced(tmp_path):
    assert run_kernel(tmp_path) == "42 compiled"
    for suffix in ("nbi", "nbc"):
        (file,) = tmp_path.glob(f"__pycache__/*.{suffix}")
        file.write_bytes(b"")
        assert run_kernel(tmp_path) == "42 compiled"
    assert run_kernel(tmp_path) == "42 cached"


def test_a_change_to_any_of_the_source_compiles_again(tmp_path):
    copy = shutil.copytree(
        Path(po.__file__).parent, tmp_path / "posterity", ignore=shutil.ignore_patterns("__pycache__")
    )
    assert [run_kernel(tmp_path), run_kernel(tmp_path)] == ["42 compiled", "42 cached"]
    with (copy / "runtime" / "precise.py").open("a") as callee:
        callee.write("# changed\n")
    assert run_kernel(tmp_path) == "42 compiled"


@on_posix
def test_no_cache_folder_is_needed(tmp_path):
    (blocked := tmp_path / "__pycache__").touch()  # a file where the folder would be stops even root
    assert run_kernel(tmp_path, HOME=str(blocked), XDG_CACHE_HOME=str(blocked)) == "42 compiled"


def in_a_forked_worker():
    from matplotlib.figure import Figure

    fit, random, refusals = po.fit(Y, "trend(1)"), np.random.default_rng(1), []
    in_a_script = type("Scripted", (Decay,), {"__module__": "__main__"})
    for call in (lambda: fit.plot(ax=Figure().subplots()), lambda: po.fit(Y, in_a_script())):
        with pytest.raises(po.PosterityError) as refusal:
            call()
        refusals.append(str(refusal.value))
    return refusals, [fit.forecast(2).paths(1, seed=random) for _ in range(2)]


@on_posix
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_worker_refuses_what_it_cannot_relay_and_advances_generators():
    forecast, random = po.fit(Y, "trend(1)").forecast(2), np.random.default_rng(1)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        (drawing, term), paths = pool.apply_async(in_a_forked_worker).get(timeout=120)
    assert "ax=" in drawing
    assert "Scripted" in term
    np.testing.assert_array_equal(paths, [forecast.paths(1, seed=random) for _ in range(2)])


@on_posix
def test_a_command_that_is_terminated_leaves_nothing_behind(tmp_path):
    (tmp_path / "in.csv").write_text("day,n\n2024-01-02,1\n2024-01-03,2\n")
    stalled = "import os, time; os.fsync = lambda _: time.sleep(60); from posterity.cli import run; run()"
    command = [sys.executable, "-c", stalled, "read", "in.csv", "--output", "out.csv"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not list(tmp_path.glob(".posterity-*/*")):
            time.sleep(0.02)
        process.terminate()
    assert process.returncode == 128 + signal.SIGTERM
    assert [each.name for each in tmp_path.iterdir()] == ["in.csv"]


@pytest.mark.parametrize("format", ["csv", "json"])
def test_a_terminal_gets_no_escape_codes_in_any_format(format, tmp_path, capsys, monkeypatch):
    (path := tmp_path / "in.csv").write_text("shop,day,n\na\x1b[2J\x9b,2024-01-02,1\nb,2024-01-03,2\n", "utf-8")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert main(["read", str(path), "--by", "shop", "--encoding", "utf-8", "--format", format]) == 0
    printed = capsys.readouterr().out
    assert "[2J" in printed
    assert all(line.isprintable() for line in printed.split("\n"))
