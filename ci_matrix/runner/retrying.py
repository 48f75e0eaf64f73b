"""Trying again after a passing fault of the engine or a registry. Steps are never redone here."""

from collections.abc import Callable
from typing import TypeVar

from ci_matrix.cancellation import Stop
from ci_matrix.machines.sandbox import TransientError
from ci_matrix.runner.log import Log

T = TypeVar("T")
PAUSES = (0.5, 2)  # seconds


def retrying(work: Callable[[], T], log: Log, stop: Stop) -> T:
    for pause in PAUSES:
        try:
            return work()
        except TransientError as error:
            stop.check()
            log.note(f"{error}; trying again")
            stop.sleep(pause)
    return work()
