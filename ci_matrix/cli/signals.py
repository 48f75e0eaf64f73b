"""Ctrl-C and its kin ask a run to stop. However many come, the clean-up is not cut short."""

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
        numbers.remove(signal.SIGHUP)  # nohup
    if threading.current_thread() is not threading.main_thread():
        numbers = []
    before = {number: signal.signal(number, lambda *_: stop.interrupt()) for number in numbers}
    try:
        yield stop
    except StoppedError:
        raise KeyboardInterrupt from None
    finally:
        for number, handler in before.items():
            signal.signal(number, signal.SIG_IGN if stop.interrupted else handler)
