"""One job on a provider's machine: its files in, its log, and its files out."""

import shlex
import shutil
import sys
from pathlib import Path
from typing import Self, TextIO

import click
from msgspec.structs import replace

from ci_matrix import git
from ci_matrix.cancellation import Stop, StoppedError
from ci_matrix.cli.display.run_summary import verdict
from ci_matrix.cli.display.streams import Display
from ci_matrix.cli.signals import stop_on_signals
from ci_matrix.errors import CheckFailedError, MachineError, UsageError
from ci_matrix.matrix.decide import Situation, decide
from ci_matrix.matrix.job import Job
from ci_matrix.matrix.plan import Plan
from ci_matrix.providers import registry
from ci_matrix.providers.provider import FOLDERS, Event, LogFormat
from ci_matrix.providers.templating import command_line
from ci_matrix.records import history
from ci_matrix.records.run import JobRecord, Status
from ci_matrix.runner.run import run_alone
from ci_matrix.runner.session import Session
from ci_matrix.runner.settings import Settings
from ci_matrix.runner.steps import Origin

_EXIT_CODES = {
    Status.PASSED: 0,
    Status.FAILED: CheckFailedError.exit_code,
    Status.TIMED_OUT: CheckFailedError.exit_code,
    Status.CANCELLED: StoppedError.exit_code,
}


class ProviderLog(Display):
    """Writes the job's output as it is, with the provider's markup around each step."""

    def __init__(self, out: TextIO, stop: Stop, log_format: LogFormat) -> None:
        super().__init__(out, stop)
        self._format = log_format

    def __enter__(self) -> Self:
        self._write(self._format.start().encode())
        return self

    def __exit__(self, *_: object) -> None:
        self._write(self._format.end().encode())

    def step_started(self, job: str, title: str) -> None:
        self._write(self._format.step_started(title).encode())

    def output(self, job: str, data: bytes) -> None:
        self._write(data)

    def step_ended(self, job: str, title: str, passed: bool) -> None:
        self._write(self._format.step_ended().encode())

    def job_ended(self, record: JobRecord) -> None:
        if record.status is not Status.PASSED or record.flaky:
            is_error = not (record.unstable or record.flaky)
            text = f"{record.name} {verdict(record)}"
            self._write(self._format.annotation(text, is_error).encode())


def run_job(plan: Plan, job: Job, situation: Situation, event: Event, settings: Settings) -> int:
    decision = decide(plan, situation)[job.name]
    if not decision.runs:
        raise UsageError(
            f"{job.name} is not meant to run here: {decision.reason} ({decision.at}); "
            "run `ci-matrix generate` and commit the result"
        )
    handed = {n: _received(plan, n) for n in decision.needs if plan.jobs[n].artifacts}
    pipeline = situation.pipeline.name if situation.pipeline else ""
    origin = Origin(
        pipeline=pipeline, branch=event.branch, tag=event.tag, sha=git.commit(plan.root)
    )
    cache = plan.root / FOLDERS.cache
    cache.mkdir(parents=True, exist_ok=True)
    log_format = registry.log_format(event)
    with stop_on_signals() as stop, ProviderLog(sys.stdout, stop, log_format) as log:
        session = Session(plan, origin, replace(settings, ci_cache=cache), log, stop)
        record = run_alone(session, job, handed)
        _hand_over(plan.root, session.folder, record)
        click.echo(f"\n{job.name} {verdict(record)}")
    if record.status is not Status.PASSED:
        click.echo(f"To reproduce it, check out {origin.sha[:12] or 'this commit'} and run:")
        click.echo(f"  {_reproduction(plan, job, origin)}")
    return _EXIT_CODES.get(record.status, MachineError.exit_code)


def _received(plan: Plan, need: str) -> Path:
    path = plan.root / FOLDERS.artifacts / f"{need}.tar"
    if not path.is_file():
        raise MachineError(f"the artifacts of {need} are not in {path.parent}; rerun that job")
    return path


def _hand_over(root: Path, run_folder: Path, record: JobRecord) -> None:
    """The results are the run's folder, less the artifacts, which travel on their own."""
    if record.artifact:
        (root / FOLDERS.artifacts).mkdir(parents=True, exist_ok=True)
        record.artifact.replace(root / FOLDERS.artifacts / f"{record.name}.tar")
    run = history.load(run_folder)
    history.save(replace(run, jobs=(replace(record, artifact=None),)), run_folder)
    results = root / FOLDERS.results
    shutil.rmtree(results, ignore_errors=True)
    shutil.copytree(run_folder, results, ignore=shutil.ignore_patterns(history.LOCK))
    (results / "junit").mkdir()
    for number, report in enumerate(record.junit, 1):
        shutil.copyfile(report, results / "junit" / f"{number}-{report.stem}.xml")


def _reproduction(plan: Plan, job: Job, origin: Origin) -> str:
    options = {"--pipeline": origin.pipeline, "--branch": origin.branch}
    words = [word for option, value in options.items() if value for word in (option, value)]
    return f"{command_line(plan)} run {shlex.join([job.name, *words])}"
