"""Running a job's steps, in order, in a sandbox that is ready."""

import math
import time
from concurrent.futures import Future, wait
from functools import partial
from typing import NamedTuple

from ci_matrix.cancellation import Stop, StoppedError, background
from ci_matrix.errors import MachineError
from ci_matrix.machines.machine import Sandbox
from ci_matrix.machines.step_scripts import condition_script, start_script
from ci_matrix.matrix.job import Job, Step
from ci_matrix.records.log import JobLog
from ci_matrix.records.run import Status

GRACE_AFTER_TIMEOUT = 30  # seconds that `always` and `on_failure` steps get once time is up
GRACE_BEFORE_KILL = 5  # seconds from SIGTERM to SIGKILL, in which make removes a half-made target
_KILL_ATTEMPTS = 10  # a second apart; at the first, the step may not have written its process id
_CONDITION_IS_FALSE = 1  # as with `test` and `grep`, a higher exit code is an error


class Failure(NamedTuple):
    status: Status
    reason: str
    step: int  # counted from 1


class Steps:
    """The steps of one try. After `run`, the attributes say how they went."""

    def __init__(self, job: Job, sandbox: Sandbox, log: JobLog, stop: Stop) -> None:
        self.failure: Failure | None = None  # the first that was not allowed
        self.any_ran = False
        self._job = job
        self._sandbox = sandbox
        self._log = log
        self._stop = stop
        self._job_deadline = time.monotonic() + (job.timeout or math.inf)

    def run(self) -> None:
        """After a failure, only the steps with `always` or `on_failure` run."""
        for number, step in enumerate(self._job.steps, 1):
            self._stop.check()
            if step.on_failure and not self.failure:
                self._log.note(f"skipped step '{step.title}', because nothing has failed")
            elif step.always or step.on_failure or not self.failure:
                self._run_step(number, step)

    def _run_step(self, number: int, step: Step) -> None:
        step_deadline = time.monotonic() + (step.timeout or math.inf)
        deadline = min(step_deadline, self._job_deadline)
        what = f"step '{step.title}'"
        with self._log.step(step.title, after_failure=self.failure is not None) as result:
            code: int | None = 0
            if step.condition:
                code = self._execute(condition_script(number), deadline)
            if code == _CONDITION_IS_FALSE:
                result.skipped = True
                code = 0
            elif code == 0:
                self.any_ran = True
                code = self._execute(start_script(number), deadline)
            else:
                what = f"the `if` of {what}"
            result.exit_code = code
            job_time_is_up = code is None and self._job_deadline <= step_deadline
            result.failure_allowed = code != 0 and step.allow_failure and not job_time_is_up
        if result.skipped:
            self._log.note(f"skipped {what}, because its `if` is false")
        if code == 0 or self.failure:
            return
        if code is not None:
            failure = Failure(Status.FAILED, self._exit_reason(what, code), number)
        elif job_time_is_up:
            reason = f"the job's timeout of {self._job.timeout:g}s ran out in {what}"
            failure = Failure(Status.TIMED_OUT, reason, number)
        else:
            reason = f"the step's timeout of {step.timeout:g}s ran out in {what}"
            failure = Failure(Status.TIMED_OUT, reason, number)
        if result.failure_allowed:
            self._log.note(f"{failure.reason}; it has `allow_failure`, so the job goes on")
            return
        self.failure = failure
        if code is None:
            self._job_deadline = max(self._job_deadline, time.monotonic() + GRACE_AFTER_TIMEOUT)

    def _execute(self, script: str, deadline: float) -> int | None:
        """The script's exit code, or None if it was cut short."""
        running = background(partial(self._sandbox.execute, script, self._log.write))
        try:
            ended = self._stop.done_by(running, deadline)
        except StoppedError:
            self._terminate()  # closing the sandbox kills whatever this leaves
            wait([running], timeout=1)  # for its last output
            raise
        if not ended:
            self._terminate()
            self._ensure_ended(running)
            return None
        if self.failure and isinstance(running.exception(), MachineError):
            # The first failure may have killed the container. It remains the job's result.
            self._log.note(str(running.exception()))
            return None
        return running.result()

    def _terminate(self) -> None:
        killing = background(partial(self._sandbox.kill_step, GRACE_BEFORE_KILL))
        wait([killing], timeout=GRACE_BEFORE_KILL + 3)

    def _ensure_ended(self, running: Future[int]) -> None:
        for _ in range(_KILL_ATTEMPTS):
            if self._stop.done_by(running, time.monotonic() + 1):
                return
            background(partial(self._sandbox.kill_step, 0))
        raise MachineError("a step ran out of time, and then could not be stopped")

    def _exit_reason(self, what: str, exit_code: int) -> str:
        reason = f"{what} exited with code {exit_code}"
        cause = self._stop.result(background(partial(self._sandbox.diagnose, exit_code)))
        if cause:
            return f"{cause} ({reason})"
        return reason
