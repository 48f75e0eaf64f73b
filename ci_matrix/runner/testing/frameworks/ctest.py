"""ctest 3.21 or later. Tests are selected by number: a long -R runs nothing, and exits with 0."""

import re
import shlex
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

import msgspec
from msgspec import Struct

from ci_matrix.records.test_results import TestResult, TestStatus
from ci_matrix.runner.testing.frameworks.framework import Framework, Listing, first_line
from ci_matrix.runner.testing.frameworks.junit import Case, read_cases

# XML cannot hold these in a name, so ctest replaces them, or a parser reads them as spaces.
_LOST_IN_XML = re.compile(r"\[NON-(?:XML-CHAR|UTF-8-BYTE)-0x\w+]|[\x00-\x1f\ufffd]")
_LINKING_PROPERTIES = {"DEPENDS", "FIXTURES_SETUP", "FIXTURES_CLEANUP", "FIXTURES_REQUIRED"}


class _Property(Struct, gc=False):
    name: str
    value: msgspec.Raw


class _Test(Struct, gc=False):
    name: str
    properties: tuple[_Property, ...] = ()


class _Listing(Struct):
    tests: list[_Test]


class CTest(Framework):
    failure_code = 8
    no_tests_code = 8

    def list_script(self, selected: bool) -> str:
        # -I counts only the tests that the filters leave, so fixtures must not be added to those.
        arguments = ["--show-only=json-v1", "-FA", ".*", *self._selecting(selected)]
        arguments += ["--output-junit", f"{self.folder}/empty.xml"]  # or it empties the user's own
        command = self._with(*arguments)
        return f"{command} >{shlex.quote(self.output_path)}"

    def read_listing(self, chunks: Iterable[bytes]) -> Listing:
        data = bytearray()
        for chunk in chunks:
            data += chunk
        start = re.search(rb"(?m)^\{", data)  # it may first say which folder it enters
        if not start:
            raise ValueError("ctest printed no list")
        tests = msgspec.json.decode(memoryview(data)[start.start() :], type=_Listing).tests
        return Listing([test.name for test in tests], list(_links(tests)))

    def selection(self, listing: Listing, chosen: Collection[str]) -> bytes:
        numbers = (str(number) for number, name in enumerate(listing.names, 1) if name in chosen)
        return f"0,0,0,{','.join(numbers)}\n".encode()

    def run_script(self, selected: bool, is_retry: bool) -> str:
        script = self._with("--output-junit", self.output_path, *self._selecting(selected))
        theirs = self._option(r"--output-junit(?:\s+|=)")
        if theirs and not is_retry:
            return self._also_writing(script, theirs, self._option(r"--test-dir(?:\s+|=)"))
        return script

    def read_results(self, chunks: Iterable[bytes], listing: Listing) -> Iterator[TestResult]:
        listed: dict[str, list[str]] = defaultdict(list)
        for name in dict.fromkeys(listing.names):
            listed[_LOST_IN_XML.sub(" ", name)].append(name)
        for case in read_cases(chunks):
            status, message = _outcome(case)
            for name in listed.get(_LOST_IN_XML.sub(" ", case.name), [case.name]):
                yield TestResult(name, status, case.seconds, first_line(message))

    def _selecting(self, selected: bool) -> list[str]:
        return ["-I", self.selection_path] if selected else []


def _outcome(case: Case) -> tuple[TestStatus, str]:
    if case.status == "run":
        return TestStatus.PASSED, ""
    # A missing executable, and a test whose fixture failed, are "skipped" too, but not on purpose.
    if case.status == "disabled" or (case.skipped or "").startswith("SKIP_"):
        return TestStatus.SKIPPED, ""
    return TestStatus.FAILED, case.failure or case.skipped or ""


def _links(tests: list[_Test]) -> Iterator[tuple[str, str]]:
    """ctest does not pull in what a test DEPENDS on. It does pull in fixtures, in every shard."""
    found: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for test in tests:
        for each in test.properties:
            if each.name in _LINKING_PROPERTIES:
                found[test.name][each.name] |= msgspec.json.decode(each.value, type=set[str])
    for name, own in list(found.items()):
        for other in sorted(own["DEPENDS"]):
            # The listing shows fixtures among the DEPENDS as well.
            theirs = found[other]
            sets_up = theirs["FIXTURES_SETUP"] & own["FIXTURES_REQUIRED"]
            uses = theirs["FIXTURES_REQUIRED"] | theirs["FIXTURES_SETUP"]
            if not (sets_up or own["FIXTURES_CLEANUP"] & uses):
                yield name, other
