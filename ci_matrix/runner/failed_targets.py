"""Which files a failed build may have left half written.

Make keeps what a failed recipe wrote, as with `> $@`, and then takes it for up to date.
"""

import os
import re

from ci_matrix.matrix.job import Job
from ci_matrix.records.log import JobLog
from ci_matrix.records.run import StepRecord

# As in "make[1]: *** [Makefile:3: build/table.h] Error 1", in any language.
_FAILED_TARGET = re.compile(rb"make(?:\[\d+\])? ?: \*\*\* \[(?:[^\]]*:\d+ ?: )?([^\]]+)\] ")
_LONGEST_LINE = 2**16
_REDIRECTS_ERRORS = re.compile(r"2>|&>|\|&")
_RUNS_MAKE = re.compile(r"\bg?make\b|\bcmake\s+--build\b")
_MAKE_FAILED = 2  # its exit code


def failed_targets(job: Job, log: JobLog) -> set[str] | None:
    """The targets that make named in failed steps. None if a step may have hidden the names."""
    targets: set[str] = set()
    for step in log.steps:
        if step.exit_code == 0:
            continue
        named = _named_targets(step, log)
        if not named and _may_hide_a_target(job, step):
            return None
        targets |= named
    return targets


def _named_targets(step: StepRecord, log: JobLog) -> set[str]:
    targets: set[str] = set()
    with log.path.open("rb") as stream:
        stream.seek(step.offset)
        while stream.tell() < step.end and (line := stream.readline(_LONGEST_LINE)):
            targets.update(map(os.fsdecode, _FAILED_TARGET.findall(line)))
    return targets


def _may_hide_a_target(job: Job, failed: StepRecord) -> bool:
    """As `make > build.log 2>&1` does, or a script that runs make and is redirected so."""
    scripts = (step.run for step in job.steps if step.title == failed.title)
    return any(
        failed.exit_code == _MAKE_FAILED or _RUNS_MAKE.search(script)
        for script in filter(_REDIRECTS_ERRORS.search, scripts)
    )
