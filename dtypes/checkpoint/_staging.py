"""Output that appears whole or not at all."""

import fcntl
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


def staging_folder(target: Path) -> Path:
    return target.with_name(f".{target.name}.dtypes-partial")


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """Give a free path beside `target`. On success, the file or folder made there replaces `target`.

    A killed process leaves the staging folder behind, and the next one to write `target` clears it.
    """
    work = staging_folder(target)
    new, old = work / "new", work / "old"
    with _locked(work, target):
        try:
            _roll_back(target, old, new)
            yield new
            if target.exists() and target.is_dir() == new.is_dir():  # what was private stays private
                new.chmod(stat.S_IMODE(target.stat().st_mode) | new.stat().st_mode & stat.S_IRWXU)
            for path in (new, *new.rglob("*")):
                _flush(path)
            # Only a file can replace a file in one step.
            if os.path.lexists(target) and (target.is_dir() or new.is_dir()):
                target.rename(old)
            new.replace(target)
            _flush(target.parent)
        except OSError as error:
            if error.errno and not error.filename:  # a failed write does not say which disk is full
                error.filename = str(target)
            raise
        finally:
            _roll_back(target, old, new)


def _roll_back(target: Path, old: Path, new: Path) -> None:
    _remove(new)
    if os.path.lexists(old):
        # What is named `old` is always whole, so it is renamed before it is removed.
        old.rename(new if os.path.lexists(target) else target)
        _remove(new)


@contextmanager
def _locked(work: Path, target: Path) -> Iterator[None]:
    work.mkdir(stat.S_IRWXU, parents=True, exist_ok=True)
    if work.is_symlink():
        raise FileExistsError(f"{work} is a link. Remove it.")
    path = work / "lock"
    with path.open("ab") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            is_ours = os.path.samestat(os.fstat(lock.fileno()), path.stat())
        except (BlockingIOError, FileNotFoundError):
            is_ours = False
        except OSError:  # some cluster file systems have no locks
            is_ours = True
        if not is_ours:
            raise FileExistsError(f"Another process is writing {target}. Wait for it, or write elsewhere.")
        try:
            yield
        finally:
            path.unlink()
            with suppress(OSError):  # the next writer has already moved in
                work.rmdir()


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
