"""Joining the user's terminal to a process in a container."""

from collections.abc import Mapping, Sequence
from contextlib import closing, suppress

from docker.errors import APIError

from ci_matrix.cancellation import POLL_SECONDS, Stop, background
from ci_matrix.machines.docker.container import Container
from ci_matrix.machines.docker.process import Process
from ci_matrix.machines.sandbox import Terminal


def interact(
    container: Container,
    command: Sequence[str],
    env: Mapping[str, str],
    terminal: Terminal,
    stop: Stop,
) -> int:
    engine, tty = container.engine, terminal.is_tty
    with engine.translate_errors("open a shell"):
        process = Process(container, command, env, tty)

        def show() -> None:
            for data in process.output:
                terminal.write(data)

        with terminal.raw(), closing(process):
            showing, size = background(show), (0, 0)
            while not showing.done():
                stop.check()
                if tty and size != terminal.size():
                    with suppress(APIError):  # it has not started yet, or is over
                        engine.api.exec_resize(process.id, *reversed(wanted := terminal.size()))
                        size = wanted
                if typed := terminal.read(POLL_SECONDS):
                    process.send(typed)
                elif typed is not None:
                    process.end_input()
                    break
            stop.result(showing)
        return container.exit_code(process.id)
