"""Where one try of a job runs: a container, or a folder on this machine."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple, Protocol

from ci_matrix.errors import MachineError
from ci_matrix.workspace.sources import Sources
from ci_matrix.workspace.tars import Member

CONTROL = "ci-matrix"  # the folder for step files, beside the workspace
LOW_DISK = 4 * 2**20  # bytes; with less than this free, a failure is the disk's

Output = Callable[[bytes], None]


class TransientError(MachineError):
    """A fault that may be gone in a moment."""


class UnfitError(MachineError):
    """This machine is not of the kind that the job is for, so the job is skipped."""


class Contents(NamedTuple):
    """What a sandbox starts with, in the order of unpacking."""

    caches: Mapping[str, Path]  # by folder, as the matrix names it
    sources: Sources
    artifacts: Mapping[str, Path]  # by need
    control: Mapping[str, str]  # text, by file name


class Terminal(Protocol):
    """The user's keyboard and screen."""

    is_tty: bool

    def raw(self) -> AbstractContextManager[None]: ...

    def size(self) -> tuple[int, int]:
        """Columns and rows."""

    def read(self, timeout: float) -> bytes | None:
        """None if nothing was typed in time, and empty at the end of the input."""

    def write(self, data: bytes) -> None: ...


class Sandbox(Protocol):
    workspace: str  # these two are paths as the steps see them
    control: str
    cpus: int

    def open(self, contents: Contents, env: Mapping[str, str]) -> None: ...

    def execute(self, script: str, output: Output) -> int:
        """Run a control file with sh."""

    def kill_step(self) -> None:
        """End what `execute` is waiting for, and its children."""

    def diagnose(self, exit_code: int) -> str:
        """What more is known of a failed step. Raises MachineError if it was not at fault."""

    def interact(self, script: str, terminal: Terminal) -> int: ...

    def read(self, path: str) -> Iterator[Member]:
        """The path, named ".", and all below it. It is absolute, or from ~ or the workspace."""

    def close(self) -> None: ...
