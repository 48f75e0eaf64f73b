"""A GPU goes to one job at a time, in this run and in the user's others."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from ci_matrix.cancellation import POLL_SECONDS, Stop
from ci_matrix.machines.gpus.access import Device
from ci_matrix.runner.places import locked, try_lock


@contextmanager
def lease(
    machine: str, devices: Sequence[Device], count: int, stop: Stop, waiting: Callable[[], None]
) -> Iterator[list[Device]]:
    taken: list[Device] = []
    with ExitStack() as held:
        # One job gathers at a time, or two could each hold half of what both want.
        with locked(machine, *(d.id for d in devices), "queue", stop=stop, waiting=waiting):
            while True:
                for device in devices:
                    wanted = len(taken) < count and device not in taken
                    if wanted and (lock := try_lock(machine, device.id)):
                        held.callback(lock.release)
                        taken.append(device)
                if len(taken) == count:
                    break
                waiting()
                stop.sleep(2 * POLL_SECONDS)
        yield taken
