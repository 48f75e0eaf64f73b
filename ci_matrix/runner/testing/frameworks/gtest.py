"""A GoogleTest program, of version 1.10 or later."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from ci_matrix.records.test_results import TestResult, TestStatus
from ci_matrix.runner.testing.frameworks.framework import (
    OUTSIDE_TESTS,
    Framework,
    Listing,
    first_line,
)
from ci_matrix.runner.testing.frameworks.junit import read_cases

# A filter has no way to escape these, so each becomes a `?`.
_SPECIAL = re.compile(r"[-:*?\x00-\x1f]")


class GoogleTest(Framework):
    other_failure = re.compile(rb"SetUpTestSuite or TearDownTestSuite|: \w+Sanitizer: ")
    retries_skipped = True

    def list_script(self, selected: bool) -> str:
        return self._with("--gtest_list_tests", *self._arguments(selected))

    def read_listing(self, chunks: Iterable[bytes]) -> Listing:
        names = [f"{case.suite}.{case.name}" for case in read_cases(chunks)]
        alike: dict[str, list[str]] = defaultdict(list)  # no filter can tell these apart
        for name in filter(_SPECIAL.search, names):
            alike[_pattern(name)].append(name)
        links = [(first, other) for first, *others in alike.values() for other in others]
        return Listing(names, links)

    def selection(self, listing: Listing, chosen: Collection[str]) -> bytes:
        wanted = dict.fromkeys(_pattern(name) for name in listing.names if name in chosen)
        text = ":".join(wanted)
        loose = [re.escape(each).replace(r"\?", ".") for each in wanted if "?" in each]
        if loose:
            matched = filter(re.compile("|".join(loose), re.DOTALL).fullmatch, listing.names)
            text += "-" + ":".join(_pattern(name) for name in matched if name not in chosen)
        return f"--gtest_filter={text}\n".encode()  # in a file, since an argument has a limit

    def run_script(self, selected: bool, is_retry: bool) -> str:
        script = self._with(*self._arguments(selected))
        theirs = self._option(r"""--gtest_output=(?=["']?xml:)""").replace("xml:", "", 1)
        if theirs and not is_retry:
            return self._also_writing(script, theirs)
        return script

    def read_results(self, chunks: Iterable[bytes], listing: Listing) -> Iterator[TestResult]:
        for case in read_cases(chunks):
            name = f"{case.suite}.{case.name}" if case.name else OUTSIDE_TESTS
            if case.failure is not None:
                message = " ".join(case.failure.split())  # its first line is only the place
                yield TestResult(name, TestStatus.FAILED, case.seconds, first_line(message))
            elif case.name and case.status in ("completed", "run"):
                yield TestResult(name, TestStatus.PASSED, case.seconds)
            elif case.name:
                yield TestResult(name, TestStatus.SKIPPED)

    def _arguments(self, selected: bool) -> list[str]:
        arguments = [f"--gtest_output=xml:{self.output_path}"]
        if selected:
            arguments.append(f"--gtest_flagfile={self.selection_path}")
        return arguments


def _pattern(name: str) -> str:
    return _SPECIAL.sub("?", name)
