"""What a try's test steps add up to."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from ci_matrix.errors import abridge
from ci_matrix.matrix.choosing_tests import as_entry
from ci_matrix.matrix.job import Job
from ci_matrix.matrix.shards import times_digest
from ci_matrix.records import test_results
from ci_matrix.records.log import JobLog
from ci_matrix.records.run import Try
from ci_matrix.records.test_results import TestResult, TestStatus, TestTotals

if TYPE_CHECKING:
    from ci_matrix.runner.testing.step import TestStep

_MOST_FIXED = 100


class TestOutcome(NamedTuple):
    path: Path  # of the results
    totals: TestTotals
    remarks: list[str]  # for the reason of a pass
    nothing_matched: bool  # `run -k` left no test, in any shard
    all_skipped: bool  # every test skipped itself. False for a shard, which has only some tests


def save_outcome(
    job: Job, steps: Sequence[TestStep], earlier: Sequence[Try], log: JobLog
) -> TestOutcome | None:
    """None if no step got as far as listing its tests."""
    selections = [step.selection for step in steps if step.selection]
    if not selections:
        return None
    merged = test_results.merge(result for step in steps for result in step.results.values())
    results = [_masked(result, log) for result in merged.values()]
    results = _with_flaky_marked(results, earlier)
    path = log.path.with_suffix("") / "tests.json"
    test_results.save(results, path)
    fixed = [each.name for each in results if each.disabled and each.status is TestStatus.PASSED]
    totals = TestTotals(
        fixed=tuple(map(as_entry, fixed[:_MOST_FIXED])),
        counts=test_results.count(results),
        complete=len(selections) == sum(bool(step.tests) for step in job.steps),
        sharding=times_digest(job),
    )
    nothing_matched = not any(selection.matching for selection in selections)
    remarks = [str(totals)]
    if nothing_matched:
        remarks = [f"no test has {job.keyword!r} in its name"]
    elif not results:
        remarks = ["no test is in this shard"]
    flaky = [result.name for result in results if result.status is TestStatus.FLAKY]
    if flaky:
        remarks.append(f"flaky: {abridge(flaky, 3)}")
    all_skipped = not job.shard and {result.status for result in results} == {TestStatus.SKIPPED}
    return TestOutcome(path, totals, remarks, nothing_matched, all_skipped)


def _masked(result: TestResult, log: JobLog) -> TestResult:
    message = result.message and log.mask(result.message)
    return replace(result, name=log.without_secrets(result.name), message=message)


def _with_flaky_marked(results: list[TestResult], earlier: Sequence[Try]) -> list[TestResult]:
    """A test that failed in an earlier try of the whole job is flaky too."""
    failures = {
        result.name: result.message
        for each in earlier
        for result in test_results.load(each.test_results)
        if result.status in (TestStatus.FAILED, TestStatus.FLAKY)
    }
    return [
        result.as_flaky(failures[result.name])
        if result.status is TestStatus.PASSED and result.name in failures
        else result
        for result in results
    ]
