"""Compiles a Stan program once, and keeps the executable in the cache."""

import hashlib
import os
import platform
import shutil
import subprocess
from pathlib import Path

from cmdstanpy import CmdStanModel
from cmdstanpy.utils import EXTENSION

from semsyntax.backends.stan.cache import cache_folder, exclusive
from semsyntax.backends.stan.processes import working_folder
from semsyntax.backends.stan.toolchain import Toolchain, find_toolchain
from semsyntax.errors import SemError
from semsyntax.support.progress import notice, progress_bar


def compiled(source: str, progress: bool) -> CmdStanModel:
    """Return a Stan program ready to run, compiling it unless the cache has a working executable."""
    toolchain = find_toolchain(progress)
    executable = _cached_path(source, toolchain)
    if toolchain.prefix and os.name == "nt":  # Windows finds the TBB library only on the PATH
        libraries = str(toolchain.prefix / "Library" / "bin")
        if libraries not in os.environ["PATH"]:
            os.environ["PATH"] += os.pathsep + libraries
    if not _runs(executable):
        # One lock for all programs: make also writes into CmdStan's own folder.
        with exclusive("build"):
            if not _runs(executable):
                _build(source, toolchain, executable, progress)
    return CmdStanModel(exe_file=executable)


def _cached_path(source: str, toolchain: Toolchain) -> Path:
    """Return the executable's path in the cache, named by a hash of the program, CmdStan and the machine."""
    # The makefile holds CmdStan's version, and make/local its options.
    makefiles = [toolchain.cmdstan / name for name in ("makefile", "make/local")]
    settings = [path.read_bytes() for path in makefiles if path.exists()]
    identity = repr((source, str(toolchain.cmdstan), settings, platform.machine()))
    key = hashlib.sha256(identity.encode()).hexdigest()
    return cache_folder() / "programs" / f"model_{key[:20]}{EXTENSION}"


def _runs(executable: Path) -> bool:
    """Say whether an executable exists and works on this machine."""
    try:
        return subprocess.run([executable, "info"], capture_output=True, check=False).returncode == 0
    except OSError:
        return False


def _build(source: str, toolchain: Toolchain, executable: Path, progress: bool) -> None:
    """Compile a program in a temporary folder and then move it, so a killed build leaves no half program."""
    if progress:
        notice("compiling a Stan program, which takes a minute or two; the result is kept for later fits")
    executable.parent.mkdir(exist_ok=True)
    for abandoned in executable.parent.glob("building-*"):
        shutil.rmtree(abandoned, ignore_errors=True)
    # make cannot handle spaces in a target's path.
    parent = None if " " in str(executable.parent) else str(executable.parent)
    with working_folder("building-", parent) as folder, progress_bar("Compiling", progress):
        target = Path(folder, executable.name)
        target.with_suffix(".stan").write_text(source, encoding="utf-8")
        environment = toolchain.environment()
        make = shutil.which(environment.get("MAKE", "make"), path=environment.get("PATH"))
        make = make or shutil.which("mingw32-make", path=environment.get("PATH"))
        if make is None:
            raise SemError(f"The CmdStan in {toolchain.cmdstan} needs make and a C++ compiler on the PATH.")
        # After Ctrl-C, subprocess.run would end make and leave its compiler running.
        process = subprocess.Popen(
            [make, target.as_posix()],
            cwd=toolchain.cmdstan,
            env=environment | {"TMPDIR": folder},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
        )
        log = process.communicate()[1].decode(errors="replace")[-3000:]
        if process.returncode:
            raise SemError(f"The CmdStan in {toolchain.cmdstan} could not compile the program:\n{log}")
        staged = shutil.move(target, executable.with_suffix(".new"))
        os.replace(staged, executable)
