"""Running a job's steps, in order, in a sandbox that is ready."""

import math
import time
from concurrent.futures import Future
from functools import partial
from typing import NamedTuple

from ci_matrix.cancellation import Stop, background
from ci_matrix.errors import MachineError
from ci_matrix.machines.machine import Sandbox
from ci_matrix.machines.step_scripts import start_script
from ci_matrix.matrix.job import Job, Step
from ci_matrix.records.log import JobLog
from ci_matrix.records.run import Status

GRACE_AFTER_TIMEOUT = 30  # seconds that `always` steps get once the job's time is up
_KILL_ATTEMPTS = 10  # a second apart; at the first, the step may not have written its process id


class Failure(NamedTuple):
    status: Status
    reason: str
    step: int  # counted from 1


def run_steps(job: Job, sandbox: Sandbox, log: JobLog, stop: Stop) -> Failure | None:
    """Returns the first failure. After it, only `always` steps run."""
    failure = None
    job_deadline = time.monotonic() + (job.timeout or math.inf)
    for number, step in enumerate(job.steps, 1):
        if failure and not step.always:
            continue
        stop.check()
        step_deadline = time.monotonic() + (step.timeout or math.inf)
        with log.step(step.title, after_failure=failure is not None) as result:
            running = background(partial(sandbox.execute, start_script(number), log.write))
            if not stop.done_by(running, min(job_deadline, step_deadline)):
                _kill(sandbox, running, stop)
            elif failure and isinstance(running.exception(), MachineError):
                # The first failure may have killed the container. It remains the job's result.
                log.note(str(running.exception()))
            else:
                result.exit_code = running.result()
        if result.exit_code == 0 or failure:
            continue
        if result.exit_code is None:
            reason = _timeout_reason(job, step, step_deadline < job_deadline)
            failure = Failure(Status.TIMED_OUT, reason, number)
            job_deadline = max(job_deadline, time.monotonic() + GRACE_AFTER_TIMEOUT)
        else:
            reason = _exit_reason(step, result.exit_code, sandbox, stop)
            failure = Failure(Status.FAILED, reason, number)
    return failure


def _timeout_reason(job: Job, step: Step, is_steps_own: bool) -> str:
    if is_steps_own:
        return f"the step's timeout of {step.timeout:g}s ran out in step '{step.title}'"
    return f"the job's timeout of {job.timeout:g}s ran out in step '{step.title}'"


def _exit_reason(step: Step, exit_code: int, sandbox: Sandbox, stop: Stop) -> str:
    reason = f"step '{step.title}' exited with code {exit_code}"
    cause = stop.result(background(partial(sandbox.diagnose, exit_code)))
    if cause:
        return f"{cause} ({reason})"
    return reason


def _kill(sandbox: Sandbox, running: Future[int], stop: Stop) -> None:
    for _ in range(_KILL_ATTEMPTS):
        background(sandbox.kill_step)
        if stop.done_by(running, time.monotonic() + 1):
            return
    raise MachineError("a step ran out of time, and then could not be stopped")
