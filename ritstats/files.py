"""Files that a crash or a power cut cannot leave half written."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4

_UNFINISHED = ".ritstats-{}.part"
_ABANDONED_AFTER = 3600  # seconds in which nothing was written


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A new file, which takes the place of ``path`` once it is whole, or else is removed."""
    with _unfinished(path.parent) as (file, name):
        yield file
        _finish(file, name)
        name.replace(path)


def create(path: Path, content: bytes) -> None:
    """Write a whole new file. If another writer has made ``path`` first, theirs stays."""
    with _unfinished(path.parent) as (file, name):
        file.write(content)
        _finish(file, name)
        try:
            path.hardlink_to(name)  # unlike a rename, this never overwrites
        except OSError:
            if not path.exists():  # a disk without hard links, such as a FAT memory stick
                name.rename(path)


@contextmanager
def _unfinished(folder: Path) -> Iterator[tuple[BinaryIO, Path]]:
    """An open file, and the temporary name that it has once :func:`_finish` has closed it."""
    for leftover in folder.glob(_UNFINISHED.format("*")):
        with suppress(OSError):
            if time.time() - leftover.stat().st_mtime > _ABANDONED_AFTER:
                leftover.unlink()
    # Not by tempfile, whose files no other user may read.
    name = folder / _UNFINISHED.format(uuid4().hex)
    try:
        with _open_unnamed(folder) or name.open("xb") as file:
            yield file, name
    finally:
        name.unlink(missing_ok=True)
    # The new name survives a power cut only once the folder is on disk. Windows has no such call.
    with suppress(OSError), _descriptor(folder) as descriptor:
        os.fsync(descriptor)


def _open_unnamed(folder: Path) -> BinaryIO | None:
    """A file that vanishes if the process is killed. Linux has them, on local disks."""
    if hasattr(os, "O_TMPFILE") and os.path.isdir("/proc/self/fd"):
        with suppress(OSError):
            return open(os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666), "wb")
    return None


def _finish(file: BinaryIO, name: Path) -> None:
    file.flush()
    os.fsync(file.fileno())
    if not name.exists():
        with _descriptor(name.parent) as folder:  # only with this does os.link follow the symlink
            os.link(f"/proc/self/fd/{file.fileno()}", name.name, dst_dir_fd=folder)
    file.close()


@contextmanager
def _descriptor(folder: Path) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
