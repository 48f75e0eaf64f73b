"""CircleCI's workflows and jobs, as runs of ours."""

from collections.abc import Iterable
from datetime import UTC, datetime

from ci_matrix.providers.circleci.api.shapes import Job, Pipeline, Workflow
from ci_matrix.records.run import Status
from ci_matrix.remote.errors import printable
from ci_matrix.remote.service import Commit, RemoteJob, RemoteRun

_UNFINISHED = ("running", "failing", "on_hold", "queued", "not_running", "blocked")
# Any other status is an error: only `success` passes.
_STATUSES = {
    "success": Status.PASSED,
    "failed": Status.FAILED,
    "timedout": Status.TIMED_OUT,
    "canceled": Status.CANCELLED,
    "not_run": Status.SKIPPED,
    **dict.fromkeys(_UNFINISHED),
}


def run_of(
    pipeline: Pipeline, workflow: Workflow, jobs: Iterable[Job], for_pull_request: bool, site: str
) -> RemoteRun:
    """`site` is the project's address in the web app, if we know it."""
    word = workflow.status or "queued"
    status = _STATUSES.get(word, Status.ERROR)
    url = site and printable(f"{site}/{pipeline.number}/workflows/{workflow.id}")
    return RemoteRun(
        id=workflow.id,
        series=pipeline.id,
        pipeline=printable(workflow.name),
        for_pull_request=for_pull_request,
        commit=_commit(pipeline),
        started=workflow.created_at,
        status=status,
        reason=_reason(word),
        url=url,
        jobs=tuple(_job(job, workflow, url, ended=status is not None) for job in jobs),
    )


def refused_run(pipeline: Pipeline) -> RemoteRun:
    """A pipeline whose config CircleCI would not take, and that so has no workflow."""
    faults = "; ".join(fault.message for fault in pipeline.errors or ())
    return RemoteRun(
        id=pipeline.id,
        series=pipeline.id,
        pipeline="config",
        for_pull_request=True,
        commit=_commit(pipeline),
        started=pipeline.created_at or datetime.now(UTC),
        status=Status.FAILED,
        reason=printable(f"CircleCI could not start the pipeline: {faults}", 500),
    )


def _commit(pipeline: Pipeline) -> Commit:
    vcs = pipeline.vcs
    return Commit(vcs.revision, printable(vcs.branch)) if vcs else Commit("")


def _job(job: Job, workflow: Workflow, url: str, ended: bool) -> RemoteJob:
    # A job stays `blocked` for ever once what it requires has failed.
    word = "not_run" if ended and job.status in ("blocked", "not_running") else job.status
    return RemoteJob(
        id=job.id,
        run=workflow.id,
        number=job.job_number or 0,
        name=printable(job.name),
        status=_STATUSES.get(word, Status.ERROR),
        reason=_reason(word),
        started=job.started_at,
        ended=job.stopped_at,
        url=f"{url}/jobs/{job.job_number}" if url and job.job_number else url,
    )


def _reason(word: str) -> str:
    if word in _UNFINISHED:
        return "it has not finished"
    return "" if word == "success" else printable(f"CircleCI's status is {word}")
