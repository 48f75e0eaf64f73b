"""Lists, selects and records tests for ci-matrix.

It is copied into the job and runs in the project's own Python, which may be as old as 3.7.
"""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import pytest

_OUTSIDE_TESTS = ""


def pytest_addoption(parser: Any) -> None:
    for name in ("list", "select", "results"):
        parser.addoption(f"--ci-matrix-{name}", help="A file, named by ci-matrix.")


def pytest_configure(config: Any) -> None:
    path = config.getoption("ci_matrix_results")
    if path and not hasattr(config, "workerinput"):  # xdist's workers report to this process
        config.pluginmanager.register(_Recorder(Path(path)))


def pytest_itemcollected(item: Any) -> None:
    """The name is taken now, because xdist's workers add a group's name to the id later."""
    item.ci_matrix_name = _text(item.nodeid)


def _name(item_or_report: Any) -> str:
    return getattr(item_or_report, "ci_matrix_name", None) or _text(item_or_report.nodeid)


def _text(text: str) -> str:
    return text.encode("utf-8", "backslashreplace").decode()


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: Any, items: list[Any]) -> None:
    path = config.getoption("ci_matrix_select")
    if path:
        chosen = set(json.loads(Path(path).read_bytes()))
        config.hook.pytest_deselected(items=[item for item in items if _name(item) not in chosen])
        items[:] = [item for item in items if _name(item) in chosen]


def pytest_collection_finish(session: Any) -> None:
    path = session.config.getoption("ci_matrix_list")
    if path:
        Path(path).write_text(json.dumps([_name(item) for item in session.items]))


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: Any) -> Any:
    outcome = yield
    outcome.get_result().ci_matrix_name = _name(item)


class _Recorder:
    """Writes a line as each test ends, so that a crash loses only the test that caused it."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("w", buffering=1)
        self._reports: dict[str, list[Any]] = {}

    def pytest_runtest_logreport(self, report: Any) -> None:
        name = _name(report)
        self._reports.setdefault(name, []).append(report)
        if report.when in ("setup", "call"):
            return
        reports = self._reports.pop(name)
        failures = [each for each in reports if each.failed]
        ran = any(each.when == "call" and each.passed for each in reports)
        skipped = any(each.skipped for each in reports)
        seconds = sum(each.duration for each in reports)
        if failures:
            self._write(name, "failed", seconds, _message(failures[0]))
        elif ran or skipped:  # neither, if pytest was told to exit in the middle of the test
            self._write(name, "passed" if ran else "skipped", seconds, "")
        if report.failed and report.when == "teardown":
            # This may be a fixture of other tests, which a retry of this one would not use.
            self._write(_OUTSIDE_TESTS, "failed", 0, f"the teardown after {name} failed")

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed:
            self._write(_OUTSIDE_TESTS, "failed", 0, f"{report.nodeid} could not be collected")

    def pytest_unconfigure(self) -> None:
        self._file.close()

    def _write(self, name: str, status: str, seconds: float, message: str) -> None:
        self._file.write(json.dumps([name, status, seconds, _text(message[:2000])]) + "\n")


def _message(report: Any) -> str:
    crash = getattr(report.longrepr, "reprcrash", None)
    return str(crash.message if crash else report.longrepr)
