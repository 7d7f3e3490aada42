"""Writes a file whole or not at all."""

import os
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from semsyntax.errors import SemError

type FilePath = str | os.PathLike[str]


def as_path(path: object) -> Path:
    """Return a user's path with `~` expanded, and refuse anything that is not a path."""
    if not isinstance(path, str | os.PathLike):
        raise SemError(f"A path is needed, not {path!r}.")
    return Path(path).expanduser()


def write_file(path: FilePath, content: str | bytes) -> None:
    """Write a file atomically, so that a failure leaves any earlier one as it was. Text becomes UTF-8."""
    with _replacing(as_path(path)) as staged, staged.open("xb") as file:
        file.write(content.encode() if isinstance(content, str) else content)
        file.flush()
        os.fsync(file.fileno())


def write_folder(folder: FilePath, files: Mapping[str, str], overwrite: bool) -> None:
    """Write texts into a folder by file name, and create the folder if needed.

    Unless `overwrite`, nothing is written if any of the files exists with other contents.
    """
    destination = as_path(folder)
    try:
        for name, text in files.items():
            path = destination / name
            if not overwrite and path.exists() and path.read_bytes() != text.encode():
                raise SemError(f"{str(path)!r} has other contents. Use another folder, or overwrite=True.")
        destination.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SemError(f"Cannot write in {str(destination)!r}: {error.strerror}.") from error
    for name, text in files.items():
        write_file(destination / name, text)


@contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path, whose file replaces `path` and keeps its permissions if the block succeeds."""
    target = path.resolve()
    staged = target.parent / f".semsyntax-{secrets.token_hex(6)}"
    try:
        if target.exists() and not target.is_file():
            raise SemError(f"Cannot write {str(path)!r}: it is not a regular file.")
        yield staged
        if target.exists():
            staged.chmod(target.stat().st_mode)
        staged.replace(target)
    except OSError as error:
        raise SemError(f"Cannot write {str(path)!r}: {error.strerror}.") from error
    finally:
        with suppress(OSError):
            staged.unlink()
