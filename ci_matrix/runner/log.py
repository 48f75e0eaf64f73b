"""A try's log: every byte is masked, then stored, then shown."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from ci_matrix.masking import Masker
from ci_matrix.records.run import StepRecord
from ci_matrix.runner.observer import Observer


@dataclass
class Ending:
    exit_code: int | None = None


class Log:
    def __init__(self, path: Path, job: str, secrets: Sequence[str], observer: Observer) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self.path = path
        self.steps: list[StepRecord] = []
        self._file = path.open("wb")
        self._job = job
        self._masker = Masker(secrets)
        self._observer = observer
        self._lock = threading.RLock()
        self._mid_line = False

    def write(self, data: bytes) -> None:
        with self._lock:
            self._emit(self._masker.feed(data))

    def note(self, text: str) -> None:
        """A line of our own."""
        with self._lock:
            self._end_line()
            self._emit(f"ci-matrix: {self.mask(text)}\n".encode(), ours=True)

    def progress(self, text: str) -> None:
        self._observer.progress(self._job, self.mask(text))

    def mask(self, text: str) -> str:
        return self._masker.mask(text.encode(errors="replace")).decode(errors="replace")

    @contextmanager
    def step(self, title: str, after_failure: bool = False) -> Iterator[Ending]:
        """`explain` reads a log from its last `step:` heading, which is where it failed."""
        title, ending, started = self.mask(title), Ending(), time.monotonic()
        with self._lock:
            self._end_line()
            self._file.write(f"--- {'always' if after_failure else 'step'}: {title}\n".encode())
            self._file.flush()
            offset = self._file.tell()
        self._observer.step_started(self._job, title)
        try:
            yield ending
        finally:
            with self._lock:
                self._end_line()
                step = StepRecord(
                    title=title,
                    offset=offset,
                    end=self._file.tell(),
                    seconds=round(time.monotonic() - started, 3),
                    exit_code=ending.exit_code,
                )
            self.steps.append(step)
            self._observer.step_ended(self._job, title, ending.exit_code == 0)

    def close(self, last_words: str = "") -> None:
        """Never fails: a full disk may be the very thing that is being reported."""
        with self._lock:
            with suppress(OSError):
                self._end_line()
                if last_words:
                    self._file.write(f"ci-matrix: {self.mask(last_words)}\n".encode())
            with suppress(OSError):
                self._file.close()

    def _end_line(self) -> None:
        self._emit(self._masker.flush())
        if self._mid_line:
            self._emit(b"\n")

    def _emit(self, data: bytes, ours: bool = False) -> None:
        if data and not self._file.closed:  # work that was abandoned may still have its say
            self._file.write(data)
            self._file.flush()
            self._mid_line = not data.endswith(b"\n")
            (self._observer.note if ours else self._observer.output)(self._job, data)
