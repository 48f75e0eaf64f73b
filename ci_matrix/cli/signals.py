"""Ctrl-C and termination signals ask a run to stop. A second one does not cut clean-up short."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from ci_matrix.cancellation import Stop, StoppedError

_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")


@contextmanager
def stop_on_signals() -> Iterator[Stop]:
    stop = Stop()
    numbers = [getattr(signal, name) for name in _NAMES if hasattr(signal, name)]
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) is signal.SIG_IGN:
        numbers.remove(signal.SIGHUP)  # we were started with nohup
    if threading.current_thread() is not threading.main_thread():
        numbers = []  # only the main thread may set handlers
    before = {number: signal.signal(number, lambda *_: stop.interrupt()) for number in numbers}
    try:
        yield stop
    except StoppedError:
        raise KeyboardInterrupt from None
    finally:
        for number, handler in before.items():
            # After an interruption, another Ctrl-C must not break off the exit.
            signal.signal(number, signal.SIG_IGN if stop.interrupted else handler)
