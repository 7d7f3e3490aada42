"""Progress bars and notices on stderr. Work that takes under two seconds shows nothing."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Event, Thread
from time import perf_counter

from tqdm import tqdm

_QUIET_SECONDS = 2.0
_POLL_SECONDS = 0.5


def notice(message: str) -> None:
    """Print a message for the user on stderr."""
    print(f"semsyntax: {message}", file=sys.stderr, flush=True)


@contextmanager
def progress_bar(
    title: str, shown: bool, total: int | None = None, done: Callable[[], int] = int
) -> Iterator[None]:
    """Show a progress bar while the `with` block runs, if `shown`.

    The bar has `done()` out of `total`. With no total, the time that has passed takes its place.
    """
    finished = Event()
    began = perf_counter()

    def follow() -> None:
        if finished.wait(_QUIET_SECONDS):
            return
        layout = None if total else "{desc}"
        with tqdm(desc=title, total=total, initial=done(), leave=False, bar_format=layout) as bar:
            while not finished.wait(_POLL_SECONDS):
                if total:
                    bar.update(min(done(), total) - bar.n)
                else:
                    bar.set_description_str(f"{title}: {perf_counter() - began:.0f} s")

    follower = Thread(target=follow, daemon=True)
    if shown:
        follower.start()
    try:
        yield
    finally:
        finished.set()
        if shown:
            follower.join()
