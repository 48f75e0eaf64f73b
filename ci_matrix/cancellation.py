"""Stopping a run: work that blocks goes to a thread, so that whoever waits for it can leave."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from typing import TypeVar

from ci_matrix.errors import CiMatrixError

T = TypeVar("T")
POLL_SECONDS = 0.05
INTERRUPTION = "the run was interrupted"


class StoppedError(CiMatrixError):
    exit_code = 130


def background(work: Callable[[], T]) -> Future[T]:
    """Run the work in a daemon thread. A pool's threads would keep the process from exiting."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


class Stop:
    """A request to stop. It takes no lock, so a signal handler may make it."""

    def __init__(self) -> None:
        self.reason = ""
        self.interrupted = False

    def request(self, reason: str) -> None:
        self.reason = self.reason or reason

    def interrupt(self) -> None:
        self.interrupted = True
        self.request(INTERRUPTION)

    def check(self) -> None:
        """Raise StoppedError if a stop was requested. The methods below call it as they wait."""
        if self.reason:
            raise StoppedError(self.reason)

    def checking(self, items: Iterable[T]) -> Iterator[T]:
        for item in items:
            self.check()
            yield item

    def sleep(self, seconds: float) -> None:
        self.done_by(Future(), time.monotonic() + seconds)

    def done_by(self, future: Future[T], deadline: float) -> bool:
        """Wait for the future; False if the deadline, in monotonic time, comes first."""
        while not future.done():
            self.check()
            if time.monotonic() >= deadline:
                return False
            wait([future], POLL_SECONDS)
        return True

    def result(self, future: Future[T]) -> T:
        self.done_by(future, float("inf"))
        return future.result()
