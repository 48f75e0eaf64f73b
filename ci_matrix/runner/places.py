"""Names and folders that runs agree on, and the locks by which they take turns."""

import hashlib
import os
import platform
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
from filelock import BaseFileLock, FileLock, Timeout

from ci_matrix.cancellation import POLL_SECONDS, Stop

PROJECT_LABEL = "ci-matrix.project"
RUN_LABEL = "ci-matrix.run"
JOB_LABEL = "ci-matrix.job"


def digest(*parts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(parts, order="deterministic")).hexdigest()


def project_id(root: Path) -> str:
    """Tells this checkout from every other, on an engine that several machines may share."""
    return digest(platform.node(), os.fsencode(root.resolve()))[:16]


def folder_name(name: str) -> str:
    """A job's name may be too long for a file, or be `..`."""
    if len(name) <= 100 and name.strip(".") == name:
        return name
    return f"{name[:80].strip('.')}-{digest(name)[:12]}"


def user_folder() -> Path:
    """For what is not one project's alone, or must lie outside its tree."""
    with suppress(OSError, RuntimeError):
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ci-matrix"
        folder.mkdir(parents=True, exist_ok=True)
        return folder
    owner = os.getuid() if hasattr(os, "getuid") else ""
    folder = Path(tempfile.gettempdir()) / f"ci-matrix-{owner}"
    folder.mkdir(mode=0o700, exist_ok=True)
    return folder


def try_lock(*name: str) -> BaseFileLock | None:
    """A lock among all of this user's runs. The system frees it if its holder is killed."""
    lock = FileLock(user_folder() / "locks" / digest(*name)[:24], thread_local=False)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        return None
    return lock


@contextmanager
def locked(*name: str, stop: Stop, waiting: Callable[[], None]) -> Iterator[None]:
    if not (lock := try_lock(*name)):
        waiting()
        while not (lock := try_lock(*name)):
            stop.sleep(2 * POLL_SECONDS)
    try:
        yield
    finally:
        lock.release()
