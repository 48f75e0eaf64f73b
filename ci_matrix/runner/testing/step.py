"""One step with `tests`. Its exit code alone is never trusted: each chosen test needs a result."""

import shlex
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from ci_matrix.errors import BadFileError, abridge, count_of
from ci_matrix.machines import step_scripts
from ci_matrix.machines.machine import Output, Sandbox
from ci_matrix.matrix.job import Job, TestChoice
from ci_matrix.records.log import JobLog
from ci_matrix.records.test_results import TestResult, TestStatus, merge
from ci_matrix.runner.testing.frameworks import FRAMEWORKS
from ci_matrix.runner.testing.frameworks.framework import OUTSIDE_TESTS, Framework, Listing
from ci_matrix.runner.testing.selection import Selection, select_tests

_LISTING_OUTPUT_BYTES = 2**20  # of what listing prints, this much is shown if it fails
_OVERLAP_BYTES = 100  # a telling line may be cut between two pieces of output
_UNREADABLE = (ValueError, TypeError, BadFileError, msgspec.DecodeError)

# Runs the step's file, and gives its exit code, or None if time ran out.
Execute = Callable[[Output], int | None]


class Attempt(NamedTuple):
    exit_code: int | None  # never 0 if there is a problem
    problem: str = ""
    only_tests_failed: bool = False  # then running those again is a fair retry


class _AttemptFailedError(Exception):
    def __init__(self, exit_code: int | None, problem: str = "") -> None:
        self.attempt = Attempt(exit_code, problem)


class TestStep:
    """`results` has the latest result of each test, once the tests have been listed."""

    def __init__(self, job: Job, number: int, sandbox: Sandbox, log: JobLog) -> None:
        self.results: dict[str, TestResult] = {}
        self.selection: Selection | None = None
        step = job.steps[number - 1]
        self._job = job
        self._choice = job.test_choice or TestChoice()
        self._script_name = step_scripts.step_file(job, number)
        self._folder_name = f"tests-{number}"
        self._framework = FRAMEWORKS[step.tests](step.run, f"{sandbox.scripts}/{self._folder_name}")
        self._sandbox = sandbox
        self._log = log
        self._listing = Listing(())

    def attempt(self, execute: Execute) -> Attempt:
        """The first attempt runs the chosen tests, and a later one those that failed."""
        try:
            if self.selection:
                return self._run(self._to_retry(), execute, is_retry=True)
            return self._list_and_run(execute)
        except _AttemptFailedError as error:
            return error.attempt

    def _list_and_run(self, execute: Execute) -> Attempt:
        self._listing = self._list(execute, selection=None)
        if not self._listing.names:
            return Attempt(1, "it lists no test")
        selection = self.selection = select_tests(self._listing, self._choice, self._job.shard)
        self.results = {name: TestResult(name, TestStatus.DISABLED) for name in selection.disabled}
        for name in selection.chosen:
            self.results[name] = self._marked(TestResult(name, TestStatus.NO_RESULT))
        self._log.note(self._describe(selection))
        if not selection.chosen:
            return Attempt(0)
        return self._run(selection.chosen, execute, is_retry=False)

    def _describe(self, selection: Selection) -> str:
        parts = [f"running {len(selection.chosen):,} of {count_of(selection.listed, 'test')}"]
        if self._choice.keyword:
            parts.append(f"{selection.matching:,} with {self._choice.keyword!r} in the name")
        if self._job.shard:
            parts.append(f"shard {self._job.shard.number} of {self._job.shard.count}")
        if selection.disabled:
            parts.append(f"{len(selection.disabled):,} disabled")
        return "; ".join(parts)

    def _to_retry(self) -> list[str]:
        again = {TestStatus.FAILED}
        if self._framework.retries_skipped:
            again.add(TestStatus.SKIPPED)
        assert self.selection
        # A fixture that ctest pulled in comes back with the tests that need it, or with all.
        names = [name for name in self.selection.chosen if self.results[name].status in again]
        return names or self.selection.chosen

    def _list(self, execute: Execute, selection: bytes | None) -> Listing:
        printed = bytearray()

        def hold(data: bytes) -> None:
            printed.extend(data)
            del printed[:-_LISTING_OUTPUT_BYTES]

        self._prepare(self._framework.list_script(selection is not None), selection)
        code = execute(hold)
        try:
            listing = self._framework.read_listing(self._output())
        except _UNREADABLE:
            listing = None
        if listing and listing.names and code == 0:
            return listing
        self._log.write(bytes(printed))
        if listing and not listing.names and code in (0, self._framework.no_tests_code):
            return listing
        if code == 0:
            problem = "it did not list its tests; `run` must be one command that takes arguments"
            raise _AttemptFailedError(1, problem)
        raise _AttemptFailedError(code, "its tests could not be listed")

    def _run(self, names: list[str], execute: Execute, is_retry: bool) -> Attempt:
        assert self.selection
        chosen = dict.fromkeys(names)
        selection = None
        if len(chosen) < self.selection.listed:
            selection = self._framework.selection(self._listing, chosen)
            if self._framework.needs_checking:
                self._check(selection, chosen, execute)
        self._prepare(self._framework.run_script(selection is not None, is_retry), selection)
        output = _WatchedOutput(self._log.write, self._framework)
        code = execute(output.write)
        try:
            results = merge(self._framework.read_results(self._output(), self._listing))
        except _UNREADABLE:  # as after a crash, when there are none
            results = {}
        outside = results.pop(OUTSIDE_TESTS, None)
        self._record(results.values())
        missing = [name for name in chosen if name not in results]
        return self._judge(code, missing, outside.message if outside else output.sign)

    def _check(self, selection: bytes, chosen: Collection[str], execute: Execute) -> None:
        wrong = set(self._list(execute, selection).names).symmetric_difference(chosen)
        if wrong:
            raise _AttemptFailedError(
                1,
                f"its tests cannot be selected exactly ({abridge(sorted(wrong), 3)}); "
                "its list of tests must stay the same, and `run` must not choose tests by number",
            )

    def _record(self, results: Iterable[TestResult]) -> None:
        for result in results:
            before = self.results.get(result.name)
            had_failed = before and before.status in (TestStatus.FAILED, TestStatus.FLAKY)
            if before and had_failed and result.status is TestStatus.PASSED:
                result = result.as_flaky(before.message)
            elif had_failed and result.status is TestStatus.SKIPPED:
                continue  # it has not been seen to pass
            if before or result.status is TestStatus.FAILED:  # else it is another shard's fixture
                self.results[result.name] = self._marked(result)

    def _marked(self, result: TestResult) -> TestResult:
        assert self.selection
        if result.name in self.selection.disabled:
            return replace(result, disabled=True)
        return result

    def _judge(self, code: int | None, missing: list[str], other_failure: str) -> Attempt:
        failed = [name for name, each in self.results.items() if each.status is TestStatus.FAILED]
        problems = []
        if failed:
            problems.append(f"{count_of(len(failed), 'test')} failed ({abridge(failed, 3)})")
        if missing:
            count = count_of(len(missing), "test")
            problems.append(f"{count} gave no result ({abridge(missing, 3)})")
        if code and other_failure:
            problems.append(other_failure)
        if code and not problems:
            problems.append("no test failed, but something else did")
        explained = code == self._framework.failure_code and not (missing or other_failure)
        if code == 0 and problems:
            code = 1
        return Attempt(code, "; ".join(problems), only_tests_failed=bool(failed) and explained)

    def _prepare(self, script: str, selection: bytes | None) -> None:
        framework = self._framework
        text = f"rm -f {shlex.quote(framework.output_path)}\n{script}\n"
        files = {**framework.support_files(), "selection": selection or b""}
        files = {f"{self._folder_name}/{name}": data for name, data in files.items()}
        self._sandbox.add_scripts({**files, self._script_name: text.encode()})

    def _output(self) -> Iterator[bytes]:
        for _, content in self._sandbox.read(self._framework.output_path):
            yield from content


class _WatchedOutput:
    """Passes output on, and keeps the first sign of a failure that the results leave out."""

    def __init__(self, output: Output, framework: Framework) -> None:
        self.sign = ""
        self._output = output
        self._pattern = framework.other_failure
        self._end = b""

    def write(self, data: bytes) -> None:
        self._output(data)
        if self._pattern and not self.sign:
            found = self._pattern.search(self._end + data)
            self._end = (self._end + data)[-_OVERLAP_BYTES:]
            if found:
                self.sign = f"{found[0].decode().strip(': ')} reported a failure"
