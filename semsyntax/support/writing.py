"""Writes a file whole or not at all."""

import os
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from semsyntax.errors import SemError

type FilePath = str | os.PathLike[str]


def as_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise SemError(f"A path is needed, not {path!r}.")
    return Path(path).expanduser()


def write_file(path: FilePath, content: str | bytes) -> None:
    with _replacing(as_path(path)) as staged, staged.open("xb") as file:
        file.write(content.encode() if isinstance(content, str) else content)
        file.flush()
        os.fsync(file.fileno())


def write_folder(folder: FilePath, files: Mapping[str, str], overwrite: bool) -> None:
    place = as_path(folder)
    try:
        for name, text in files.items():
            if not overwrite and (place / name).exists() and (place / name).read_bytes() != text.encode():
                raise SemError(
                    f"{str(place / name)!r} has other contents. Use another folder, or overwrite=True."
                )
        place.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SemError(f"Cannot write in {str(place)!r}: {error.strerror}.") from error
    for name, text in files.items():
        write_file(place / name, text)


@contextmanager
def _replacing(path: Path) -> Iterator[Path]:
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
