"""Running the job graph: each job when its needs have ended and there is room for it."""

import os
import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress

from msgspec.structs import replace

from ci_matrix.cancellation import background
from ci_matrix.matrix.job import Gpu, Job
from ci_matrix.records.run import JobRecord, Status
from ci_matrix.runner.agenda import Agenda
from ci_matrix.runner.execution import Execution, blank_record
from ci_matrix.runner.session import Session

MEMORY_PER_JOB = 2 * 2**30
MOST_AT_ONCE = 8  # by default; the jobs' own builds are parallel too
PATIENCE = 10  # seconds that stopped jobs get to remove their containers


class Scheduler:
    def __init__(self, session: Session, agenda: Agenda) -> None:
        self._session, self._agenda, self._stop = session, agenda, session.stop
        self._waiting = dict(agenda.jobs)
        self._running: dict[Future[JobRecord], Job] = {}
        self._room = session.settings.parallel or self._default_room()
        self.ended: dict[str, JobRecord] = {}

    def _default_room(self) -> int:
        cpus = os.cpu_count() or 1
        if any(map(self._session.in_container, self._agenda.runnable)):
            engine = self._session.engine
            cpus = min(engine.cpus, engine.memory // MEMORY_PER_JOB)
        return max(1, min(cpus, MOST_AT_ONCE))

    def run(self, on_change: Callable[[], object]) -> None:
        try:
            while (self._waiting or self._running) and not self._stop.reason:
                self._start_what_can()
                on_change()
                while self._running and not (self._collect(0.05) or self._stop.reason):
                    pass
        except BaseException:
            self._stop.interrupt()
            raise
        finally:
            deadline = time.monotonic() + PATIENCE
            while self._running and time.monotonic() < deadline:
                self._collect(0.05)
            for job in [*self._running.values(), *self._waiting.values()]:
                if not self._skip_if_due(job):
                    self._pass_over(job, Status.CANCELLED, self._stop.reason)

    def _collect(self, timeout: float) -> bool:
        done = wait(self._running, timeout, FIRST_COMPLETED).done
        for future in done:
            del self._running[future]
            self._end(future.result())
        return bool(done)

    def _start_what_can(self) -> None:
        for job in list(self._waiting.values()):
            decision = self._agenda.decisions[job.name]
            if self._skip_if_due(job):
                del self._waiting[job.name]
            elif self._has_room(job) and all(
                name in self.ended or name not in self._agenda.jobs
                for name in (*decision.needs, *decision.after)
            ):
                needs = {name: self.ended[name] for name in decision.needs}
                handed = {name: need.artifact for name, need in needs.items() if need.artifact}
                may_reuse = self._session.settings.cached or job.name not in self._agenda.asked
                execution = Execution(self._session, job, handed, needs, may_reuse)
                self._running[background(execution.run)] = self._waiting.pop(job.name)

    def _skip_if_due(self, job: Job) -> bool:
        decision = self._agenda.decisions[job.name]
        if not decision.runs:
            self._pass_over(job, Status.SKIPPED, self._agenda.skip_reason(job.name))
            return True
        for need in filter(None, map(self.ended.get, decision.needs)):
            if need.status.broke or need.status is Status.SKIPPED:
                self._pass_over(job, Status.SKIPPED, f"it needs {need.name} ({need.status})")
                return True
        return False

    def _has_room(self, job: Job) -> bool:
        """A job that would only wait for a GPU or a folder leaves its place to another."""
        others, contained = self._running.values(), self._session.in_container
        if len(others) >= self._room:
            return False
        if not contained(job) and any(o.config == job.config and not contained(o) for o in others):
            return False
        busy = sum(other.gpus for other in others if other.gpu is job.gpu is not Gpu.NONE)
        return not busy or busy + job.gpus <= self._session.usable_gpus.get(job.gpu, 0)

    def _pass_over(self, job: Job, status: Status, reason: str) -> None:
        record = blank_record(self._session, job, status, reason)
        with suppress(OSError):
            if not record.log.exists():
                self._session.log(job, 1).close(f"{status}: {reason}")
        self._end(record)

    def placed(self, record: JobRecord) -> JobRecord:
        """The record, with what the agenda knows of the job."""
        needs = self._agenda.decisions[record.name].needs
        return replace(record, needs=needs, disabled=record.name in self._agenda.disabled)

    def _end(self, record: JobRecord) -> None:
        self.ended[record.name] = record = self.placed(record)
        self._session.observer.job_ended(record)
        counts = record.status.broke and record.name in self._agenda.counted
        if counts and self._session.settings.fail_fast:
            self._stop.request(f"{record.name} did not pass, and --fail-fast was given")
