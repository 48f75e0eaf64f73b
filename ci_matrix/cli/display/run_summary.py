"""A run's results in words."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from ci_matrix.cli.display.output import paint
from ci_matrix.errors import count_of
from ci_matrix.records.run import JobRecord, RunRecord, Status

COLOURS = {
    Status.PASSED: "green",
    Status.CACHED: "green",
    Status.FAILED: "red",
    Status.TIMED_OUT: "red",
    Status.ERROR: "magenta",
    Status.CANCELLED: "yellow",
    Status.SKIPPED: "yellow",
}
EXCERPT_LINES = 15
_EXCERPT_BYTES = 8192
_CONTROLS = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*|[\x00-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """One line that cannot steer the terminal."""
    return _CONTROLS.sub("", text.expandtabs(4).replace("\n", " "))


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}m{rest:02}s" if minutes else f"{seconds:.1f}s"


def size(count: int) -> str:
    unit = min(3, max(0, len(str(count)) - 1) // 3)
    return f"{count / 1000**unit:,.{unit and 1}f} {('bytes', 'kB', 'MB', 'GB')[unit]}"


def verdict(job: JobRecord) -> str:
    time = f" in {duration(job.seconds)}" if job.tries else ""
    return f"{job.status}{time}" + (f": {printable(job.reason)}" if job.reason else "")


def totals(run: RunRecord) -> str:
    counts = Counter(job.status for job in run.jobs)
    parts = [f"{counts[status]:,} {status}" for status in Status if counts[status]]
    flaky = sum(job.flaky for job in run.jobs)
    return ", ".join(parts + [f"{flaky:,} flaky"] * bool(flaky)) or "no jobs"


def rows(run: RunRecord) -> Iterator[str]:
    width = max((len(job.name) for job in run.jobs), default=0)
    for job in run.jobs:
        status = paint(job.status, COLOURS[job.status]) + " " * (9 - len(job.status))
        time = duration(job.seconds) if job.tries else ""
        remarks = "; ".join(filter(None, ["unstable" * job.unstable, printable(job.reason)]))
        yield f"{job.name:{width}}  {status} {time:>7}  {remarks}".rstrip()


def summary(run: RunRecord, excerpts: bool) -> Iterator[str]:
    for job in run.jobs:
        if excerpts and job.status.broke and (lines := _excerpt(job)):
            yield paint(f"--- {job.name}: {verdict(job)}", COLOURS[job.status])
            yield from lines
    yield ""
    yield from rows(run)
    yield f"\n{count_of(len(run.jobs), 'job')} in {duration(run.seconds)}: {totals(run)}"
    if run.interrupted:
        yield "The run was interrupted."
    elif not any(job.status.succeeded or job.tries for job in run.jobs):
        yield "Nothing ran."
    if mended := [job.name for job in run.jobs if job.disabled and job.status.succeeded]:
        yield f"Disabled, but passing now: ci-matrix enable {' '.join(mended)}"
    if troubled := next((job for job in run.jobs if job.status.broke or job.flaky), None):
        yield f"To read a log: ci-matrix logs {troubled.name}"


def _excerpt(job: JobRecord) -> list[str]:
    """The end of the failed step's output."""
    if step := job.failed_step:
        with suppress(OSError), job.log.open("rb") as log:
            start = log.seek(max(step.offset, step.end - _EXCERPT_BYTES))
            lines = log.read(step.end - start).decode(errors="replace").splitlines()
            return [printable(line) for line in lines[-EXCERPT_LINES:]]
    return []
