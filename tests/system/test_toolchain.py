"""The cache and the installer, with a CmdStan folder whose makefile stands in for the compiler."""

import os
import signal
import subprocess
import sys
import time

import psutil
import pytest
import rattler

import semsyntax as ss
from semsyntax.backends.stan import build, toolchain

# Writes its output in two steps, and waits between them for as long as `hold` exists.
MAKEFILE = """\
CMDSTAN_VERSION := 2.39.0
%: %.stan
\techo built >> builds
\techo '#!/bin/sh' > $@
\tchmod +x $@
\tsleep 1; while [ -e hold ]; do sleep 0.1; done
\techo 'for part in major=2 minor=39 patch=0; do echo stan_version_$$part; done' >> $@
"""
BUILD = [
    sys.executable,
    "-c",
    "from semsyntax.backends.stan.build import compiled; compiled('source', False)",
]


@pytest.fixture
def nothing_installed(tmp_path, monkeypatch):
    monkeypatch.setenv("SEMSYNTAX_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("CMDSTAN", "")
    monkeypatch.delenv("SEMSYNTAX_NO_DOWNLOAD", raising=False)


@pytest.fixture
def cmdstan(tmp_path, monkeypatch):
    make = toolchain.find_toolchain(progress=False).environment()[
        "PATH"
    ]  # a machine may have only conda's make
    monkeypatch.setenv("PATH", os.pathsep.join([os.environ["PATH"], make]))
    folder = tmp_path / "cmdstan"
    folder.mkdir()
    (folder / "makefile").write_text(MAKEFILE)
    monkeypatch.setenv("CMDSTAN", str(folder))
    monkeypatch.setenv("SEMSYNTAX_CACHE", str(tmp_path / "my caché"))
    return folder


def builds(cmdstan):
    return len((cmdstan / "builds").read_text().split()) if (cmdstan / "builds").exists() else 0


def test_processes_that_start_together_build_once(cmdstan):
    processes = [subprocess.Popen(BUILD) for _ in range(8)]
    assert [process.wait() for process in processes] == [0] * 8
    assert builds(cmdstan) == 1


def test_a_killed_build_is_done_again_and_cleared_away(cmdstan, tmp_path, monkeypatch):
    monkeypatch.setenv("SEMSYNTAX_CACHE", str(tmp_path / "cache"))
    (cmdstan / "hold").touch()
    process = subprocess.Popen(BUILD, start_new_session=True)
    while not builds(cmdstan) and process.poll() is None:
        time.sleep(0.1)
    time.sleep(0.3)
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    (cmdstan / "hold").unlink()
    assert build.compiled("source", False).exe_info()["stan_version_minor"] == "39"
    assert builds(cmdstan) == 2
    assert len(list((tmp_path / "cache" / "programs").iterdir())) == 1


def test_ctrl_c_ends_the_compiler_too(cmdstan, tmp_path, monkeypatch):
    monkeypatch.setenv("SEMSYNTAX_CACHE", str(tmp_path / "cache"))
    (cmdstan / "hold").touch()
    process = psutil.Popen(BUILD, stderr=subprocess.DEVNULL)
    while not builds(cmdstan) and process.poll() is None:
        time.sleep(0.1)
    time.sleep(0.5)
    started = process.children(recursive=True)
    process.send_signal(signal.SIGINT)
    process.wait()
    left = psutil.wait_procs(started, timeout=2)[1]
    (cmdstan / "hold").unlink()
    assert started and not [child for child in left if child.status() != psutil.STATUS_ZOMBIE]
    assert not list((tmp_path / "cache" / "programs").iterdir())


def test_a_cache_that_cannot_be_written(cmdstan, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("SEMSYNTAX_CACHE", str(tmp_path / "file" / "cache"))
    with pytest.raises(ss.SemError, match="Set SEMSYNTAX_CACHE to a writable folder"):
        build.compiled("source", False)


def test_a_damaged_program_or_a_new_cmdstan_is_rebuilt(cmdstan):
    with open(build.compiled("source", False).exe_file, "w") as file:
        file.write("\0")
    build.compiled("source", False)
    assert builds(cmdstan) == 2
    (cmdstan / "makefile").write_text(MAKEFILE.replace("2.39.0", "2.40.0"))
    build.compiled("source", False)
    assert builds(cmdstan) == 3


def test_a_failed_build_shows_the_compilers_words(cmdstan):
    (cmdstan / "makefile").write_text(
        "CMDSTAN_VERSION := 2.39.0\n%: %.stan\n\techo out of memory >&2; false\n"
    )
    with pytest.raises(ss.SemError, match="out of memory"):
        build.compiled("source", False)


def test_downloads_can_be_forbidden(nothing_installed, monkeypatch):
    monkeypatch.setenv("SEMSYNTAX_NO_DOWNLOAD", "1")
    with pytest.raises(ss.SemError, match=r"forbids.*JAGS works without it"):
        toolchain.find_toolchain(progress=False)


def test_with_no_network_the_error_says_what_to_do(nothing_installed, monkeypatch):
    async def offline(*_, **__):
        raise RuntimeError("failed to lookup address information")

    monkeypatch.setattr(rattler, "solve", offline)
    with pytest.raises(ss.SemError, match=r"Check the network.*set CMDSTAN.*JAGS works without it"):
        toolchain.find_toolchain(progress=False)


def test_a_wrong_cmdstan_variable_is_not_ignored(nothing_installed, monkeypatch, tmp_path):
    monkeypatch.setenv("CMDSTAN", str(tmp_path / "absent"))
    with pytest.raises(ss.SemError, match="not a CmdStan folder"):
        toolchain.find_toolchain(progress=False)


def test_code_needs_no_toolchain_and_loads_no_sampler(nothing_installed, tmp_path):
    script = (
        "import sys, semsyntax as ss; m = ss.Model('f =~ a + b + c'); m.code('stan'); m.code('jags');"
        "print(sorted({'cmdstanpy', 'pyjags', 'arviz', 'rattler', 'matplotlib'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[]\n"
    assert not (tmp_path / "cache").exists()
