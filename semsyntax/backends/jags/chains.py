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
        """Send the worker a message and return its answer, which is a row for each draw that it kept."""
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
        """Run `steps` times `thin` iterations, and return one draw in `thin`, shape (steps, monitors).

        If `thin` is None, adapt for `steps` iterations and keep nothing.
        """
        draws: list[list[float]] = []
        batch = 5
        while steps:
            batch = min(batch, steps)
            iterations = batch * (thin or 1)
            began = perf_counter()
            draws += self.ask({"iterations": iterations, "thin": thin})
            self.iterations += iterations
            steps -= batch
            batch = max(1, int(batch * min(10, _REQUEST_SECONDS / (perf_counter() - began))))
        return np.array(draws)

    def stop(self) -> None:
        """End the worker's process, and close its pipes and its log."""
        self._process.kill()
        with suppress(BrokenPipeError), self._process, self._log:
            pass


@dataclass(frozen=True)
class Chains:
    """The chains of one run, and the threads that wait on their processes."""

    members: list[Chain]
    pool: ThreadPoolExecutor

    def each[Result](self, task: Callable[[int, Chain], Result]) -> list[Result]:
        """Call `task(index, chain)` on every chain in parallel, and return the results in order."""
        futures = [self.pool.submit(task, index, chain) for index, chain in enumerate(self.members)]
        for future in as_completed(futures):
            future.result()  # so that a failure does not wait for the other chains
        return [future.result() for future in futures]

    def iterations(self) -> int:
        """Return how many iterations all the chains together have run."""
        return sum(chain.iterations for chain in self.members)


@contextmanager
def open_chains(count: int, cores: int) -> Iterator[Chains]:
    """Start a process for each chain, for the length of the `with` block.

    On leaving, also by an error or Ctrl-C, the processes end first, which frees the threads.
    """
    with ThreadPoolExecutor(cores) as pool, ExitStack() as stack:
        members = []
        for _ in range(count):
            members.append(Chain())
            stack.callback(members[-1].stop)
        yield Chains(members, pool)
