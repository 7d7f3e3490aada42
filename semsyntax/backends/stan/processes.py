"""Ends what an interrupted call had started."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress


@contextmanager
def working_folder(prefix: str, parent: str | None = None) -> Iterator[str]:
    """A temporary folder. After an error or Ctrl-C, child processes whose commands name it are ended.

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


def end_children(naming: str) -> int:
    """With their own descendants. Gives how many there were."""
    import psutil

    found = []
    for child in psutil.Process().children():
        with suppress(psutil.Error):
            found += [child, *child.children(recursive=True)] if naming in " ".join(child.cmdline()) else []
    for process in found:
        with suppress(psutil.Error):
            process.kill()
    return len(found)
