"""A provider's jobs as run records. The provider says how a job ended, and the plan what it is."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from ci_matrix.errors import abridge
from ci_matrix.matrix.plan import Plan
from ci_matrix.records.run import JobRecord, RunRecord, Status
from ci_matrix.remote.downloads import Download
from ci_matrix.remote.errors import printable
from ci_matrix.remote.service import RemoteJob, RemoteRun


def run_record(runs: Sequence[RemoteRun], jobs: Mapping[RemoteJob, JobRecord]) -> RunRecord:
    """One record for several runs of one commit."""
    starts = [job.started for job in jobs if job.started] or [run.started for run in runs]
    end = max([*starts, *(job.ended for job in jobs if job.ended)])
    return RunRecord(
        id=printable(abridge(run.id for run in runs)),
        started=min(starts),
        seconds=(end - min(starts)).total_seconds(),
        commit=runs[0].commit.sha,
        branch=runs[0].commit.branch,
        pipeline=", ".join(dict.fromkeys(run.pipeline for run in runs)),
        finished=all(run.status is not None for run in runs),
        interrupted=any(run.status is Status.CANCELLED for run in runs),
        jobs=tuple(jobs.values()),
    )


def job_record(plan: Plan, job: RemoteJob, download: Download, no_log: Path) -> JobRecord:
    record = download.claim or JobRecord(
        name=job.name,
        config=job.name,
        matrix="",
        key="",
        status=job.status or Status.SKIPPED,
        reason=job.reason,
        log=download.log or no_log,
    )
    # A claim has been checked against the provider's word, and may only say how a job broke.
    status = record.status if job.status is Status.FAILED else job.status or Status.SKIPPED
    took = (job.ended - job.started).total_seconds() if job.started and job.ended else 0
    record = replace(
        record,
        status=status,
        reason=printable(record.reason, 500),
        flaky=record.flaky and status.succeeded,
        unstable=False,
        disabled=False,
        started=None if job.status is Status.SKIPPED else job.started,
        seconds=max(took, 0),
    )
    known = plan.jobs.get(job.name)
    if known is None:
        return record
    return replace(
        record,
        config=known.config,
        matrix=known.matrix,
        key=known.key,
        axes=known.axes,
        unstable=known.unstable,
    )
