"""The user's cache folder, and the locks that let several processes share it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from semsyntax.errors import SemError
from semsyntax.support.progress import notice


def cache_folder() -> Path:
    """Return the folder that SEMSYNTAX_CACHE names, or else the system's usual one for a user's cache."""
    chosen = os.environ.get("SEMSYNTAX_CACHE")
    return Path(chosen).expanduser().absolute() if chosen else user_cache_path("semsyntax", appauthor=False)


@contextmanager
def exclusive(task: str) -> Iterator[None]:
    """Let one process at a time do the task. The system frees the lock if its holder is killed."""
    folder = cache_folder()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / f"{task}.lock")
        try:
            lock.acquire(timeout=1)
        except Timeout:
            notice(f"waiting for another process to finish its {task}")
            lock.acquire()
        try:
            yield
        finally:
            lock.release()
    except OSError as error:
        raise SemError(
            f"The {task} in the cache folder {folder} failed: {error}. "
            "Set SEMSYNTAX_CACHE to a writable folder with 2 GB free."
        ) from error
