"""Ends what an interrupted call had started."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress


@contextmanager
def working_folder(prefix: str, parent: str | None = None) -> Iterator[str]:
    """Yield a temporary folder. After an error or Ctrl-C, end the child processes whose commands name it.

    CmdStanPy leaves its chains running, and an interrupt need not reach any process but this one.
    """
    with tempfile.TemporaryDirectory(prefix=prefix, dir=parent, ignore_cleanup_errors=True) as folder:
        try:
            yield folder
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)  # first, so that waiting chains cannot start
            while end_children(folder):
                pass
            raise


def end_children(folder: str) -> int:
    """Kill the child processes whose commands name a folder, and their descendants. Return how many."""
    import psutil

    processes = []
    for child in psutil.Process().children():
        with suppress(psutil.Error):
            if folder in " ".join(child.cmdline()):
                processes += [child, *child.children(recursive=True)]
    for process in processes:
        with suppress(psutil.Error):
            process.kill()
    return len(processes)
