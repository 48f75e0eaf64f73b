"""Named locks among all of this user's runs. The system frees one if its holder is killed."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from filelock import BaseFileLock, FileLock, Timeout

from ci_matrix.cancellation import POLL_SECONDS, Stop
from ci_matrix.machines.paths import digest, user_folder


def try_lock(*name: str) -> BaseFileLock | None:
    """The lock, acquired; or None if someone else holds it."""
    lock = FileLock(user_folder() / "locks" / digest(*name)[:24], thread_local=False)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        return None
    return lock


@contextmanager
def locked(*name: str, stop: Stop, on_wait: Callable[[], None]) -> Iterator[None]:
    """Hold the lock. `on_wait` is called once if it is not free straight away."""
    lock = try_lock(*name)
    if not lock:
        on_wait()
    while not lock:
        stop.sleep(2 * POLL_SECONDS)
        lock = try_lock(*name)
    try:
        yield
    finally:
        lock.release()
