"""Running a job's steps in a sandbox that is ready."""

import math
import time
from concurrent.futures import Future
from functools import partial
from typing import NamedTuple

from ci_matrix.cancellation import Stop, background
from ci_matrix.errors import MachineError
from ci_matrix.machines.sandbox import Sandbox
from ci_matrix.matrix.job import Job
from ci_matrix.records.run import Status
from ci_matrix.runner import steps
from ci_matrix.runner.log import Log

AFTER_TIMEOUT = 30  # seconds that `always` steps get once the job's time is up
_KILL_ROUNDS = 10  # a second each; a step may not have said who it is at the first


class Failure(NamedTuple):
    status: Status
    reason: str
    step: int  # counted from 1


def run_steps(job: Job, sandbox: Sandbox, log: Log, stop: Stop) -> Failure | None:
    """Gives the first failure."""
    failure = None
    deadline = time.monotonic() + (job.timeout or math.inf)
    for number, step in enumerate(job.steps, 1):
        if failure and not step.always:
            continue
        stop.check()
        own_deadline = time.monotonic() + (step.timeout or math.inf)
        with log.step(step.title, after_failure=failure is not None) as ending:
            running = background(partial(sandbox.execute, steps.starter(number), log.write))
            if not stop.done_by(running, min(deadline, own_deadline)):
                _kill(sandbox, running, stop)
            elif failure and isinstance(error := running.exception(), MachineError):
                log.note(str(error))  # the first failure may have taken the container with it
            else:
                ending.exit_code = running.result()
        if ending.exit_code == 0 or failure:
            continue
        if ending.exit_code is None:
            whose, limit = (
                ("step", step.timeout) if own_deadline < deadline else ("job", job.timeout)
            )
            reason = f"the {whose}'s timeout of {limit:g}s ran out in step '{step.title}'"
            failure = Failure(Status.TIMED_OUT, reason, number)
            deadline = max(deadline, time.monotonic() + AFTER_TIMEOUT)
        else:
            more = stop.result(background(partial(sandbox.diagnose, ending.exit_code)))
            reason = f"step '{step.title}' exited with code {ending.exit_code}"
            failure = Failure(Status.FAILED, f"{more} ({reason})" if more else reason, number)
    return failure


def _kill(sandbox: Sandbox, running: Future[int], stop: Stop) -> None:
    for _ in range(_KILL_ROUNDS):
        background(sandbox.kill_step)
        if stop.done_by(running, time.monotonic() + 1):
            return
    raise MachineError("a step ran out of time, and then could not be stopped")
