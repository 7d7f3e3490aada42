"""Spreads NumPy work over threads, in pieces that do not depend on how many there are."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar, copy_context

# The most threads that may work at once. A fit sets this to its `cores`.
CORES: ContextVar[int] = ContextVar("cores", default=os.process_cpu_count() or 1)


def in_threads[Piece, Result](function: Callable[[Piece], Result], pieces: Sequence[Piece]) -> list[Result]:
    """Return the function's result for each piece, in order."""
    if len(pieces) < 2 or CORES.get() < 2:
        return [function(piece) for piece in pieces]
    pool = ThreadPoolExecutor(CORES.get())
    try:  # the context holds NumPy's settings for errors
        futures = [pool.submit(copy_context().run, function, piece) for piece in pieces]
        return [future.result() for future in futures]
    finally:
        pool.shutdown(cancel_futures=True)  # so that Ctrl-C need not wait for the rest
