"""Finds the user's CmdStan, or installs conda-forge's, with its compiler, in the cache folder."""

import asyncio
import json
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import cmdstanpy

from semsyntax.backends.stan.cache import cache_folder, exclusive
from semsyntax.errors import SemError
from semsyntax.support.progress import notice, progress_bar

_OLDEST = (2, 37)  # what CmdStanPy 2 needs
_SPEC = "cmdstan>=2.37,<3"
_WINDOWS = sys.platform == "win32"
_ADVICE = (
    "To use Stan, install CmdStan 2.37 or later and set CMDSTAN to its folder. "
    'JAGS works without it: fit(backend="jags").'
)


@dataclass(frozen=True)
class Toolchain:
    """An installation of CmdStan, and the compiler that goes with it."""

    cmdstan: Path  # CmdStan's folder
    prefix: Path | None  # the conda environment, if semsyntax installed it

    def environment(self) -> dict[str, str]:
        """Return the environment variables for running make.

        Conda's compiler is found only through its activation scripts.
        """
        if self.prefix is None:
            return dict(os.environ)
        from rattler.shell import ActivationVariables, Shell, activate

        shell = Shell.cmd_exe if _WINDOWS else Shell.bash
        script = activate(self.prefix, ActivationVariables(), shell).script
        python = '"%SEMSYNTAX_PYTHON%"' if _WINDOWS else '"$SEMSYNTAX_PYTHON"'
        script += f'\n{python} -I -c "import json, os; print(); print(json.dumps(dict(os.environ)))"\n'
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "activate.bat" if _WINDOWS else "activate.sh")
            path.write_text(script, encoding="utf-8")
            command = ["cmd", "/c", path] if _WINDOWS else ["bash", path]
            variables = os.environ | {"SEMSYNTAX_PYTHON": sys.executable}
            process = subprocess.run(list(map(str, command)), env=variables, capture_output=True, check=False)
        if process.returncode:
            raise SemError(f"The Stan toolchain is damaged. Delete {self.prefix} to have it installed again.")
        return json.loads(process.stdout.splitlines()[-1])


def find_toolchain(progress: bool) -> Toolchain:
    """Return the user's CmdStan if it is recent enough, or else the cache's, installing that if needed."""
    with cmdstanpy.disable_logging():
        version = cmdstanpy.cmdstan_version()
    if version is not None and version >= _OLDEST:
        return Toolchain(Path(cmdstanpy.cmdstan_path()), None)
    if version is None and os.environ.get("CMDSTAN"):
        raise SemError(
            f"CMDSTAN is set to {os.environ['CMDSTAN']!r}, which is not a CmdStan folder. {_ADVICE}"
        )

    prefix = cache_folder() / "toolchain"
    marker = prefix / "installed"
    if not marker.exists():
        reason = f"CmdStan {version[0]}.{version[1]} is too old" if version else "CmdStan was not found"
        if os.environ.get("SEMSYNTAX_NO_DOWNLOAD", "0") not in {"", "0"}:
            raise SemError(f"{reason}, and SEMSYNTAX_NO_DOWNLOAD forbids fetching it. {_ADVICE}")
        if any(character.isspace() for character in str(prefix)):
            raise SemError(f"CmdStan cannot build in {prefix}. Set SEMSYNTAX_CACHE to a path without spaces.")
        with exclusive("install"):
            if not marker.exists():
                _install(prefix, reason, progress)
                marker.touch()
    binaries = prefix / "Library" / "bin" if _WINDOWS else prefix / "bin"
    return Toolchain(binaries / "cmdstan", prefix)


def _install(prefix: Path, reason: str, progress: bool) -> None:
    """Install CmdStan and a compiler as a conda environment at `prefix`, telling the user the `reason`."""
    import rattler

    downloads = prefix.with_name("downloads")
    shutil.rmtree(prefix, ignore_errors=True)  # what an interrupted install left

    async def fetch() -> None:
        records = await rattler.solve(
            ["conda-forge"],
            [_SPEC],
            gateway=rattler.Gateway(cache_dir=downloads),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        version = next(record.version for record in records if record.name.normalized == "cmdstan")
        megabytes = sum(record.size or 0 for record in records) / 1e6
        notice(
            f"{reason}. Fetching CmdStan {version} and a C++ compiler from conda-forge ({megabytes:.0f} MB) "
            f"into {prefix}. SEMSYNTAX_NO_DOWNLOAD=1 forbids this."
        )
        await rattler.install(records, prefix, cache_dir=downloads, show_progress=False)

    try:
        # A thread of its own, because a notebook is already running an event loop.
        with progress_bar("Installing CmdStan", progress), ThreadPoolExecutor(1) as pool:
            pool.submit(asyncio.run, fetch()).result()
    except Exception as error:  # rattler's errors share no other base class
        raise SemError(
            f"{reason}, and fetching it from conda-forge failed. Check the network and the free space, "
            f"and try again. {_ADVICE}\nThe cause was: {error}"
        ) from error
    shutil.rmtree(downloads, ignore_errors=True)
