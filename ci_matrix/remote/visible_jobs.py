"""Which jobs of a provider's run belong in a report, so that no red run looks green."""

from collections.abc import Iterator

from ci_matrix.matrix.decide import Situation, decide, with_needs
from ci_matrix.matrix.plan import Plan
from ci_matrix.records.run import Status
from ci_matrix.remote.latest_runs import is_manual
from ci_matrix.remote.service import RemoteJob, RemoteRun


def shown_jobs(plan: Plan, provider: str, run: RemoteRun) -> Iterator[RemoteJob]:
    pipeline = plan.pipelines.get(run.pipeline)
    situation = Situation(pipeline=pipeline, provider=provider, branch=run.commit.branch)
    decisions = decide(plan, situation)
    manual = is_manual(plan, run)
    failed = {job.name for job in run.jobs if job.failed}
    unplanned = any(name.startswith("ci-matrix plan (") for name in failed)

    def was_not_meant_to_run(name: str) -> bool:
        if name not in plan.jobs or not decisions[name].runs:
            return name in plan.jobs
        optional = manual or bool(plan.jobs[name].paths)
        return optional and not unplanned and failed.isdisjoint(with_needs([name], decisions))

    for job in run.jobs:
        if not (
            job.is_scaffold or (job.status is Status.SKIPPED and was_not_meant_to_run(job.name))
        ):
            yield job
    yield from _otherwise_unexplained(plan, run)
    if run.status is None and pipeline and not manual:
        listed = {job.name for job in run.jobs}  # GitHub lists a job only once its needs have ended
        for name, decision in decisions.items():
            if decision.runs and name not in listed:
                yield RemoteJob(id="", run="", name=name, status=None, reason=run.reason)


def _otherwise_unexplained(plan: Plan, run: RemoteRun) -> Iterator[RemoteJob]:
    """The plan or the gate, if no stable job accounts for its failure; or else the run itself."""
    jobs = [plan.jobs.get(job.name) for job in run.jobs if job.failed and not job.is_scaffold]
    if not all(job and job.unstable for job in jobs):
        return
    gate = f"ci-matrix / {run.pipeline}"
    # On CircleCI, an unstable job fails the run and not the gate.
    excused = jobs and any(job.name == gate and job.status is Status.PASSED for job in run.jobs)
    if scaffold := [job for job in run.jobs if job.failed and job.is_scaffold]:
        yield min(scaffold, key=lambda job: job.name == gate)
    elif not excused and run.status not in (None, Status.PASSED):
        yield RemoteJob(id="", run="", name=gate, status=run.status, reason=run.reason, url=run.url)
