"""One job, from its first try to its record."""

import errno
import tarfile
import time
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path

from msgspec.structs import replace

from ci_matrix.cancellation import StoppedError
from ci_matrix.errors import CheckFailedError, MachineError
from ci_matrix.machines.sandbox import Sandbox, UnfitError
from ci_matrix.matrix.job import Job
from ci_matrix.records.run import JobRecord, Status, Try
from ci_matrix.runner import reuse, steps
from ci_matrix.runner.log import Log
from ci_matrix.runner.provision import Provision
from ci_matrix.runner.session import Session
from ci_matrix.runner.stepping import run_steps
from ci_matrix.workspace import outputs

ARTIFACT = "artifacts.tar"
FAULTS = (StoppedError, CheckFailedError, MachineError, OSError, tarfile.TarError)


def blank_record(session: Session, job: Job, status: Status, reason: str) -> JobRecord:
    return JobRecord(
        name=job.name,
        config=job.config,
        matrix=job.matrix,
        key=job.key,
        axes={axis: str(value) for axis, value in job.axes.items()},
        unstable=job.unstable,
        status=status,
        reason=reason,
        log=session.log_path(job, 1),
    )


def outcome(error: Exception) -> tuple[Status, str]:
    match error:
        case StoppedError():
            return Status.CANCELLED, str(error)
        case UnfitError():
            return Status.SKIPPED, str(error)
        case CheckFailedError():
            return Status.FAILED, str(error)
        case OSError(errno=errno.ENOSPC | errno.EDQUOT):
            return Status.ERROR, "this machine's disk is full; `ci-matrix clean` frees space"
    return Status.ERROR, str(error)


class Execution:
    def __init__(
        self,
        session: Session,
        job: Job,
        handed: Mapping[str, Path],
        needs: Mapping[str, JobRecord] | None = None,  # without them, it can never be reused
        may_reuse: bool = False,
    ) -> None:
        self._session, self._job, self._handed = session, job, handed
        self._needs, self._may_reuse = needs, may_reuse
        self._record = blank_record(session, job, Status.ERROR, "")

    def run(self) -> JobRecord:
        self._session.observer.job_started(self._job.name)
        started, clock = datetime.now(UTC), time.monotonic()
        tries = [self._try(1)]
        while (
            tries[-1].status in (Status.FAILED, Status.TIMED_OUT)
            and len(tries) <= self._job.retries
        ):
            tries.append(self._try(len(tries) + 1))
        last = tries[-1]
        flaky = last.status is Status.PASSED and len(tries) > 1
        return replace(
            self._record,
            status=last.status,
            reason=f"flaky: it passed on try {len(tries)}" if flaky else last.reason,
            started=started,
            seconds=round(time.monotonic() - clock, 3),
            flaky=flaky,
            log=last.log,
            tries=() if last.status in (Status.SKIPPED, Status.CACHED) else tuple(tries),
        )

    def _try(self, number: int) -> Try:
        clock = time.monotonic()
        self._record = replace(self._record, junit=(), coverage=())
        try:
            log = self._session.log(self._job, number)
        except OSError as error:
            status, reason = outcome(error)
            return Try(status=status, reason=reason, log=self._record.log)
        try:
            if number > 1:
                log.note(f"try {number} of {self._job.retries + 1}")
            status, reason = self._work(log)
        except FAULTS as error:
            status, reason = outcome(error)
        log.close(f"{status}: {reason}" if reason else "")
        return Try(
            status=status,
            reason=log.mask(reason),
            log=log.path,
            seconds=round(time.monotonic() - clock, 3),
            steps=tuple(log.steps),
            junit=self._record.junit,
            coverage=self._record.coverage,
        )

    def _work(self, log: Log) -> tuple[Status, str]:
        session, job = self._session, self._job
        provision = Provision(session, job, log)
        provision.check_system()
        gpus, image = provision.gpus(), provision.image()
        if run_id := self._reuse(image.id if image else None):
            return Status.CACHED, f"nothing has changed since run {run_id}"
        with provision.sandbox(gpus, self._handed) as sandbox:
            failure = run_steps(job, sandbox, log, session.stop)
            log.progress("collecting files")
            self._keep_reports(sandbox, log)
            sources, reports = session.sources.result(), (*job.junit, *job.coverage)
            for folder, archive in provision.caches().items():
                if not outputs.keep_cache(sandbox, folder, archive, sources, reports, session.stop):
                    log.note(f"`cache` names {folder}, but the job left no such folder")
            if failure and (terminal := session.settings.shell_on_failure):
                log.note(f"{failure.reason}; this is a shell where it did, and `exit` leaves it")
                sandbox.interact(steps.debugger(failure.step), terminal)
            if job.artifacts and not failure:
                archive = session.job_folder(job) / ARTIFACT
                digest = outputs.keep_artifacts(sandbox, job.artifacts, archive, session.stop)
                self._record = replace(self._record, artifact=archive, artifact_digest=digest)
        return (failure.status, failure.reason) if failure else (Status.PASSED, "")

    def _reuse(self, image: str | None) -> str:
        """The id of the run whose result was taken, if one was."""
        session, job = self._session, self._job
        if self._needs is None:
            return ""
        sources = session.stop.result(session.sources).digest
        variables = steps.variables(job, session.origin)
        fingerprint = reuse.fingerprint(job, variables, image, sources, self._needs)
        self._record = replace(self._record, fingerprint=fingerprint)
        if self._may_reuse and fingerprint and job.name in session.last_results:
            run_id, last = session.last_results[job.name]
            same = last.status.succeeded and last.fingerprint == fingerprint
            if same and (adopted := reuse.adopt(last, session.job_folder(job))):
                self._record = replace(adopted, unstable=job.unstable)
                return run_id
        return ""

    def _keep_reports(self, sandbox: Sandbox, log: Log) -> None:
        def keep(kind: str, patterns: tuple[str, ...]) -> tuple[Path, ...]:
            matches = outputs.Matches(sandbox, patterns, self._session.stop)
            folder = log.path.with_suffix("") / kind
            kept = outputs.keep_reports(matches, folder, self._session.secrets)
            for pattern in matches.unmatched:
                log.note(f"`{kind}` names {pattern}, but the job left nothing there")
            return kept

        junit, coverage = keep("junit", self._job.junit), keep("coverage", self._job.coverage)
        self._record = replace(self._record, junit=junit, coverage=coverage)
