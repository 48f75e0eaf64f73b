"""The ways in: run an agenda, run one job for a CI provider, or open a shell in a job."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from msgspec.structs import replace

from ci_matrix import git
from ci_matrix.cancellation import INTERRUPTION
from ci_matrix.errors import CheckFailedError, MachineError
from ci_matrix.machines.gpus.finding import NoGpuError
from ci_matrix.machines.sandbox import Terminal
from ci_matrix.matrix.decide import Situation
from ci_matrix.matrix.job import Job
from ci_matrix.matrix.plan import Plan
from ci_matrix.records import history
from ci_matrix.records.run import JobRecord, RunRecord, Status
from ci_matrix.runner import steps
from ci_matrix.runner.agenda import Agenda
from ci_matrix.runner.execution import Execution, blank_record
from ci_matrix.runner.provision import Provision
from ci_matrix.runner.scheduler import Scheduler
from ci_matrix.runner.session import Session
from ci_matrix.runner.steps import Origin

UNFINISHED = f"it had not ended when {INTERRUPTION}"


def local_origin(plan: Plan, situation: Situation) -> Origin:
    sha = git.commit(plan.root)
    branch = situation.branch or git.branch(plan.root)
    tags = git.ask_line(plan.root, "tag", "--points-at", "HEAD") if sha and not branch else ""
    pipeline = situation.pipeline.name if situation.pipeline else ""
    return Origin(pipeline=pipeline, branch=branch, tag=tags.partition("\n")[0], sha=sha)


def run(session: Session, agenda: Agenda) -> RunRecord:
    with session.open(agenda.runnable) as record:
        return _schedule(session, agenda, record)


def run_alone(session: Session, job: Job, artifacts: Mapping[str, Path]) -> JobRecord:
    """Run one job whatever the plan decides, given the artifact tars of its direct needs."""
    with session.open([job]) as record:
        _save(session, record, [blank_record(session, job, Status.CANCELLED, UNFINISHED)])
        needs = tuple(name for need in job.needs for name in need.jobs)
        result = replace(Execution(session, job, artifacts).run(), needs=needs)
        _save(session, record, [result], finished=True)
        session.observer.job_ended(result)
        return result


def open_shell(session: Session, agenda: Agenda, job: Job, terminal: Terminal) -> int:
    """Run what the job needs, then hand its sandbox to the user. Gives the shell's exit code."""
    others = {name: other for name, other in agenda.jobs.items() if other is not job}
    needs = replace(agenda, jobs=others, counted=agenda.counted - {job.name})
    with session.open(agenda.runnable) as record:
        ended = {result.name: result for result in _schedule(session, needs, record).jobs}
        session.stop.check()
        handed: dict[str, Path] = {}
        for need in map(ended.__getitem__, agenda.decisions[job.name].needs):
            if not need.status.succeeded:
                failed = any(r.status in (Status.FAILED, Status.TIMED_OUT) for r in ended.values())
                raise (CheckFailedError if failed else MachineError)(
                    f"{job.name} needs {need.name} ({need.status}: {need.reason}); "
                    f"try `ci-matrix shell {need.name}`"
                )
            handed |= {need.name: need.artifact} if need.artifact else {}
        return _interact(session, job, handed, terminal)


def _interact(session: Session, job: Job, handed: Mapping[str, Path], terminal: Terminal) -> int:
    log = session.log(job, 1)
    try:
        provision, gpus = Provision(session, job, log), []
        try:
            gpus = provision.gpus()
        except NoGpuError as error:
            log.note(f"{error}, so this shell has none")
        with provision.sandbox(gpus, handed) as sandbox:
            log.note(f"this is {job.name} before its first step, and `exit` leaves it")
            log.note(f"its steps are {sandbox.control}/step-*, for `{job.shell}`")
            return sandbox.interact(steps.debugger(0), terminal)
    finally:
        log.close()


def _schedule(session: Session, agenda: Agenda, record: RunRecord) -> RunRecord:
    scheduler = Scheduler(session, agenda)
    # Should the process be killed, these are what is left to say of the jobs.
    unfinished = {
        name: scheduler.placed(blank_record(session, job, Status.CANCELLED, UNFINISHED))
        for name, job in agenda.jobs.items()
    }
    scheduler.run(lambda: _save(session, record, (unfinished | scheduler.ended).values()))
    return _save(session, record, (unfinished | scheduler.ended).values(), finished=True)


def _save(
    session: Session, record: RunRecord, jobs: Iterable[JobRecord], finished: bool = False
) -> RunRecord:
    record = replace(
        record,
        seconds=round((datetime.now(UTC) - record.started).total_seconds(), 3),
        finished=finished,
        interrupted=session.stop.interrupted,
        jobs=tuple(jobs),
    )
    if record.jobs:
        with suppress(OSError):  # on a full disk the jobs say so, and the summary is still shown
            history.save(record, session.folder)
    return record
