"""Writing files so that a failure leaves the old contents whole."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from mechdihedral.errors import InputError

PathLike = str | os.PathLike[str]


def check_writable(path: PathLike, *, overwrite: bool = True) -> Path:
    """Make the file's folder and prove that it takes files, so that long work does not end in a failed write."""
    target = Path(path).expanduser()
    if target.is_dir():
        raise InputError(f"{target} is a folder; give a file name.")
    if target.exists() and not overwrite:
        raise InputError(f"{target} exists. Choose another name, or pass --force (overwrite=True) to replace it.")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=target.parent).close()
    except OSError as error:
        raise InputError(f"Cannot write in {target.parent}: {error.strerror}. Choose another folder.") from error
    return target


@contextmanager
def replacing(path: PathLike, *, overwrite: bool = True) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` once the block has succeeded."""
    target = check_writable(path, overwrite=overwrite).resolve()
    if target.exists() and not target.is_file():  # renaming over /dev/null would destroy it
        raise InputError(f"{path} is not a regular file; give a file name.")
    scratch = target.with_name(f".{uuid4().hex}.partial")
    try:
        yield scratch
        with scratch.open("r+b") as written:
            os.fsync(written.fileno())
        scratch.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
    finally:
        scratch.unlink(missing_ok=True)


def write(path: PathLike, content: str | bytes, *, overwrite: bool = True) -> Path:
    """Write text (as UTF-8) or bytes atomically."""
    with replacing(path, overwrite=overwrite) as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)
    return Path(path).expanduser()
