"""Running a commit's failed jobs again."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from ci_matrix.errors import MachineError, UsageError, abridge
from ci_matrix.matrix.plan import Plan
from ci_matrix.records.run import Status
from ci_matrix.remote.service import RemoteJob, RemoteRun, Service, failed_jobs


class Rerun(NamedTuple):
    run: RemoteRun
    jobs: Sequence[RemoteJob]
    extra: int = 0  # how many of them nobody asked for


def choose(plan: Plan, runs: Sequence[RemoteRun], patterns: Sequence[str]) -> list[Rerun]:
    """Empty if nothing failed."""
    failed = [job for run in runs for job in failed_jobs(run)]
    waiting = [run for run in runs if run.status is None]
    for pattern in patterns:
        if not any(_matches(plan, job, pattern) for job in failed):
            _refuse_unfinished(waiting)
            others = f"these failed: {abridge(j.name for j in failed)}" if failed else "none failed"
            raise UsageError(f"no failed job matches {pattern!r}; {others}")
    wanted = {j for j in failed if not patterns or any(_matches(plan, j, p) for p in patterns)}
    reruns = [Rerun(run, [job for job in run.jobs if job in wanted]) for run in runs]
    reruns = [rerun for rerun in reruns if rerun.jobs]
    _refuse_unfinished([r.run for r in reruns if r.run in waiting] if reruns else waiting)
    for run in () if reruns else runs:
        if run.status is not Status.PASSED:
            what = f"pipeline {run.pipeline} has no failed job to rerun"
            raise MachineError(f"{what} ({run.reason}); push a new commit")
    return reruns


def start(service: Service, reruns: Sequence[Rerun]) -> Iterator[Rerun]:
    """Each as it is started, with the jobs that the provider took."""
    for run, jobs, _ in reruns:
        taken = service.rerun(run, jobs)
        yield Rerun(run, taken, len(taken) - len(jobs))


def _refuse_unfinished(runs: Sequence[RemoteRun]) -> None:
    if runs:
        what = f"pipeline {runs[0].pipeline} cannot be rerun yet ({runs[0].reason})"
        raise MachineError(f"{what}; try again when it has ended")


def _matches(plan: Plan, job: RemoteJob, pattern: str) -> bool:
    """The provider's names count, since the commit may have jobs that this checkout lacks."""
    known = plan.jobs.get(job.name)
    names = (job.name, known.config) if known else (job.name,)
    return any(fnmatchcase(name.lower(), pattern.lower()) for name in names)
