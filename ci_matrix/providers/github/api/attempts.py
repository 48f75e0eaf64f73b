"""A workflow run and its jobs, as one run of ours for each attempt."""

import re
from collections.abc import Iterator, Sequence

from ci_matrix.providers.github.api.shapes import Job, Run
from ci_matrix.records.run import Status
from ci_matrix.remote.errors import printable
from ci_matrix.remote.service import Commit, RemoteJob, RemoteRun

WORKFLOW = re.compile(r"\.github/workflows/ci-matrix-([\w.-]+)\.yml(@.*)?")
# Any other conclusion is an error: only `success` passes.
_STATUSES = {
    "success": Status.PASSED,
    "failure": Status.FAILED,
    "startup_failure": Status.FAILED,
    "timed_out": Status.TIMED_OUT,
    "cancelled": Status.CANCELLED,
    "skipped": Status.SKIPPED,
    "action_required": None,
    None: None,
}
_REASONS = {
    "success": "",
    "skipped": "GitHub skipped it",
    "action_required": "it waits for a maintainer's approval",
    "startup_failure": "GitHub could not start the workflow",
    None: "it has not finished",
}


def attempts(run: Run, jobs: Sequence[Job], sha: str) -> Iterator[RemoteRun]:
    """Newest first."""
    named = WORKFLOW.fullmatch(run.path)
    jobs = sorted(jobs, key=lambda job: job.run_attempt)
    for attempt in range(run.run_attempt, 0, -1):
        is_last = attempt == run.run_attempt
        conclusion = run.conclusion if run.status == "completed" else None
        # A finished attempt keeps the results of the jobs that it did not run again.
        first = attempt if is_last and conclusion is None else 1
        own = {job.name: job for job in jobs if first <= job.run_attempt <= attempt}.values()
        if not is_last:
            passed = own and all(job.conclusion in ("success", "skipped") for job in own)
            conclusion = "success" if passed else "failure"
        yield RemoteRun(
            id=str(run.id) if attempt == 1 else f"{run.id}.{attempt}",
            series=str(run.id),
            pipeline=named[1] if named else str(run.workflow_id),
            for_pull_request=run.event == "pull_request",
            commit=Commit(sha, printable(run.head_branch or "")),
            started=run.created_at,
            status=_STATUSES.get(conclusion, Status.ERROR),
            reason=_reason(conclusion),
            url=printable(run.html_url),
            jobs=tuple(_job(job, run) for job in own),
        )


def _job(job: Job, run: Run) -> RemoteJob:
    step = next((step.name for step in job.steps or () if step.conclusion == "failure"), "")
    failed_step = step and job.conclusion == "failure"
    return RemoteJob(
        id=str(job.id),
        run=str(run.id),
        name=printable(job.name),
        status=_STATUSES.get(job.conclusion, Status.ERROR),
        reason=f"step {printable(step)!r} failed" if failed_step else _reason(job.conclusion),
        started=job.started_at,
        ended=job.completed_at,
        url=job.html_url or "",
    )


def _reason(conclusion: str | None) -> str:
    return _REASONS.get(conclusion, printable(f"GitHub's conclusion is {conclusion}"))
