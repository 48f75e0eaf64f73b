"""What a test step asks of a framework. Nothing here runs a command: it writes and reads them."""

import re
import shlex
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import ClassVar, NamedTuple

from ci_matrix.records.test_results import TestResult

# One word of a shell command, with its quotes and substitutions as they were written.
SHELL_WORD = r"""(?:"(?:[^"\\]|\\.)*"|'[^']*'|\$\([^)]*\)|\\.|[^\s"'\\])+"""
MAX_MESSAGE = 300  # characters
OUTSIDE_TESTS = ""  # the name of a result that tells of a failure in no one test


class Listing(NamedTuple):
    names: Sequence[str]  # in the framework's order; a name may repeat
    links: Sequence[tuple[str, str]] = ()  # pairs of tests that must be in one shard


class Framework(ABC):
    """For one step's command. Its scripts exchange files with us in `folder`."""

    failure_code: ClassVar[int] = 1  # its exit code when tests failed, and nothing else did
    no_tests_code: ClassVar[int] = 0  # and the one that it may give when it has no tests
    # Whether a selection could pick other tests than were meant, so that it must be listed again.
    needs_checking: ClassVar[bool] = True
    # Output that tells of a failure which its results leave out.
    other_failure: ClassVar[re.Pattern[bytes] | None] = None
    # Whether a failure in no one test can show as skipped tests, which a retry must then include.
    retries_skipped: ClassVar[bool] = False

    def __init__(self, command: str, folder: str) -> None:
        self.command = command.strip()
        self.folder = folder
        self.selection_path = f"{folder}/selection"
        self.output_path = f"{folder}/output"  # the listing, and later the results

    def support_files(self) -> dict[str, bytes]:
        """What it needs in the folder, by name."""
        return {}

    @abstractmethod
    def list_script(self, selected: bool) -> str:
        """Writes the listing. `selected` says that only those of the selection are wanted."""

    @abstractmethod
    def read_listing(self, chunks: Iterable[bytes]) -> Listing:
        """Raises ValueError or BadFileError if it is not one."""

    @abstractmethod
    def selection(self, listing: Listing, chosen: Collection[str]) -> bytes:
        """The content of the file that selects these tests."""

    @abstractmethod
    def run_script(self, selected: bool, is_retry: bool) -> str:
        """Runs the tests and writes their results. A retry leaves the user's own report alone."""

    @abstractmethod
    def read_results(self, chunks: Iterable[bytes], listing: Listing) -> Iterator[TestResult]:
        """Named as in the listing. Raises ValueError or BadFileError if they are damaged."""

    def _with(self, *arguments: str) -> str:
        return f"{self.command} {shlex.join(arguments)}"

    def _option(self, pattern: str) -> str:
        """The shell text of an option's value in the user's command; "" if it has none."""
        values = re.findall(rf"\s{pattern}({SHELL_WORD})", self.command)
        return str(values[-1]) if values else ""

    def _also_writing(self, script: str, target: str, start_folder: str = "") -> str:
        """The script, and then a copy of the results where the user's own option asked for them.

        A tool writes only one report, and our option has replaced theirs.
        """
        return (
            f"code=0\n{script} || code=$?\n"
            f"set -- {target}\n"
            f'(cd {start_folder or "."} && mkdir -p "$(dirname "$1.")" &&\n'
            f'  cp {shlex.quote(self.output_path)} "$1") 2>/dev/null || :\n'
            'exit "$code"'
        )


def first_line(text: str) -> str:
    return " ".join(text.strip().partition("\n")[0].split())[:MAX_MESSAGE]
