"""pytest, through a plugin of ours. Its own options select by prefix, or not at all."""

import json
import re
import shlex
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from ci_matrix.records.test_results import TestResult, TestStatus
from ci_matrix.runner.testing.frameworks.framework import SHELL_WORD, Framework, Listing, first_line

_PLUGIN = "ci_matrix_pytest"


class Pytest(Framework):
    no_tests_code = 5
    needs_checking = False

    def support_files(self) -> dict[str, bytes]:
        return {f"{_PLUGIN}.py": Path(__file__).with_name("pytest_plugin.py").read_bytes()}

    def list_script(self, selected: bool) -> str:
        return self._script("--collect-only", "-qq", f"--ci-matrix-list={self.output_path}")

    def read_listing(self, chunks: Iterable[bytes]) -> Listing:
        return Listing(json.loads(b"".join(chunks)))

    def selection(self, listing: Listing, chosen: Collection[str]) -> bytes:
        return json.dumps(list(chosen)).encode()

    def run_script(self, selected: bool, is_retry: bool) -> str:
        arguments = [f"--ci-matrix-results={self.output_path}"]
        if selected:
            arguments.append(f"--ci-matrix-select={self.selection_path}")
        if is_retry:
            arguments.append(f"--junitxml={self.folder}/retry.xml")
        if is_retry and "--cov" in self.command:
            arguments.append("--cov-append")
        return self._script(*arguments)

    def read_results(self, chunks: Iterable[bytes], listing: Listing) -> Iterator[TestResult]:
        for line in b"".join(chunks).split(b"\n")[:-1]:  # a crash may have cut the last one short
            name, status, seconds, message = json.loads(line)
            yield TestResult(name, TestStatus(status), seconds, first_line(message))

    def _script(self, *arguments: str) -> str:
        folder = shlex.quote(self.folder)
        command = self._with("-p", _PLUGIN, *arguments)
        own_path = re.match(rf"(?:(?:env|\w+={SHELL_WORD})\s+)*?PYTHONPATH=", command)
        if own_path:  # it would replace ours
            return f"{own_path[0]}{folder}:{command[own_path.end() :]}"
        return f'export PYTHONPATH="${{PYTHONPATH:+$PYTHONPATH:}}"{folder}\n{command}'
