"""Interrupts, killed chains and full disks, in real processes. Each must end cleanly and leave nothing."""

import os
import resource
import shutil
import signal
import subprocess
import sys
import time

import cases
import psutil
import pytest

LONG = ["--draws", "2000000", "--cores", "2"]
FILES = [
    cases.ROOT / "examples" / "models" / "three_factors.lav",
    cases.ROOT / "examples" / "data" / "holzinger.csv",
]


@pytest.fixture
def start(tmp_path):
    cases.small("regression").fit(random_seed=1)  # so that the program is built
    temporary, started = tmp_path / "mes données", []
    temporary.mkdir()

    def run(*arguments, **options):
        command = [sys.executable, "-m", "semsyntax", "fit", *FILES, "--seed", "1", *arguments]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(psutil.Popen(command, env=os.environ | {"TMPDIR": str(temporary)}, **pipes, **options))
        return started[-1]

    yield run
    for process in started:
        if process.poll() is None:
            process.kill()
    assert not list(temporary.iterdir())


def working_chains(process):
    while process.poll() is None:
        time.sleep(0.1)
        try:
            if sum(child.cpu_times().user > 0.7 for child in process.children()) == 2:
                return process.children()
        except psutil.NoSuchProcess:
            continue
    raise AssertionError(process.communicate())


def assert_gone(processes):
    assert not [p for p in psutil.wait_procs(processes, timeout=5)[1] if p.status() != psutil.STATUS_ZOMBIE]


@pytest.mark.parametrize("backend", ["stan", "jags"])
@pytest.mark.parametrize("whole_group", [True, False])
def test_ctrl_c(start, backend, whole_group):
    process = start("--backend", backend, *LONG, start_new_session=True)
    chains = working_chains(process)
    (os.killpg if whole_group else os.kill)(process.pid, signal.SIGINT)
    assert "Traceback" not in process.communicate(timeout=30)[1]
    assert process.returncode == 130
    assert_gone(chains)


@pytest.mark.parametrize(("backend", "cause"), [("stan", signal.SIGKILL), ("jags", signal.SIGSEGV)])
def test_a_chain_that_dies(start, backend, cause):
    process = start("--backend", backend, "--draws", "30000", "--chains", "2", "--cores", "2")
    chains = working_chains(process)
    max(chains, key=lambda chain: (chain.cpu_times().user > 0.7, chain.pid)).send_signal(cause)
    errors = process.communicate(timeout=30)[1]
    assert process.returncode == 2 and "chain stopped" in errors and "Traceback" not in errors
    assert_gone(chains)


def test_chains_end_with_a_killed_caller(start, tmp_path):
    process = start(*LONG)
    chains = working_chains(process)
    process.kill()
    assert_gone(chains)
    for folder in (tmp_path / "mes données").iterdir():  # which no killed program can clear away
        shutil.rmtree(folder)


@pytest.mark.parametrize("size", [100, 100_000, 1_000_000])
def test_a_full_disk(start, size, tmp_path):
    """At these sizes the data, the draws and the saved fit in turn find no room."""
    (tmp_path / "fit.nc").write_text("earlier")
    process = start(
        "--out",
        tmp_path / "fit.nc",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size)),
    )
    errors = process.communicate(timeout=60)[1]
    assert process.returncode == 2 and "Traceback" not in errors
    assert (tmp_path / "fit.nc").read_text() == "earlier" and len(list(tmp_path.iterdir())) == 2


def test_paths_with_spaces_and_accents(start, tmp_path):
    assert (
        start("--out", tmp_path / "é è.nc")
        .communicate(timeout=60)[0]
        .startswith("semsyntax: the sampler converged")
    )
