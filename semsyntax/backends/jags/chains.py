"""A process for each chain, of which at most `cores` work at once."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from semsyntax.errors import SemError
from semsyntax.support.arrays import Array

_REQUEST_SECONDS = 0.5  # short requests keep the progress bar moving, and let an orphaned worker end soon


class Chain:
    """Talks to one run of worker.py, which waits idle until it is given its job."""

    def __init__(self) -> None:
        self.iterations = 0
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - closed in stop()
        self._process = subprocess.Popen(
            [sys.executable, "-P", Path(__file__).with_name("worker.py")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"},
            text=True,
        )

    def ask(self, message: dict[str, Any]) -> list[list[float]]:
        assert self._process.stdin and self._process.stdout
        with suppress(BrokenPipeError):
            self._process.stdin.write(json.dumps(message, default=np.ndarray.tolist) + "\n")
            self._process.stdin.flush()
        answer = self._process.stdout.readline()
        if not answer.endswith("\n"):
            status = self._process.wait()
            self._log.seek(0)
            last_lines = "\n".join(self._log.read().decode(errors="replace").strip().splitlines()[-6:])
            raise SemError(f"A JAGS chain stopped with exit status {status}.\n{last_lines}".strip())
        return json.loads(answer)

    def advance(self, steps: int, thin: int | None) -> Array:
        """Keeps one draw in `thin`, `steps` times over; with None, adapts for `steps` iterations."""
        draws: list[list[float]] = []
        size = 5
        while steps:
            size, began = min(size, steps), perf_counter()
            draws += self.ask({"iterations": size * (thin or 1), "thin": thin})
            self.iterations += size * (thin or 1)
            steps -= size
            size = max(1, int(size * min(10, _REQUEST_SECONDS / (perf_counter() - began))))
        return np.array(draws)

    def stop(self) -> None:
        self._process.kill()
        with suppress(BrokenPipeError), self._process, self._log:
            pass


@dataclass(frozen=True)
class Chains:
    members: list[Chain]
    pool: ThreadPoolExecutor

    def each[Result](self, work: Callable[[int, Chain], Result]) -> list[Result]:
        futures = [self.pool.submit(work, *numbered) for numbered in enumerate(self.members)]
        for future in as_completed(futures):
            future.result()  # so that a failure does not wait for the other chains
        return [future.result() for future in futures]

    def iterations(self) -> int:
        return sum(chain.iterations for chain in self.members)


@contextmanager
def open_chains(count: int, cores: int) -> Iterator[Chains]:
    """On leaving, also by an error or Ctrl-C, the processes end first, which frees the threads."""
    with ThreadPoolExecutor(cores) as pool, ExitStack() as stack:
        members = []
        for _ in range(count):
            members.append(Chain())
            stack.callback(members[-1].stop)
        yield Chains(members, pool)
