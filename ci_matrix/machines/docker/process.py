"""A process in a container that we can write to as well as read from."""

import socket
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from ci_matrix.machines.docker.container import Container, frames

_UPGRADE = {"Connection": "Upgrade", "Upgrade": "tcp"}


class Process:
    def __init__(
        self, container: Container, command: Sequence[str], env: Mapping[str, str], tty: bool
    ) -> None:
        self.id = container.prepare(command, env, stdin=True, tty=tty)
        self._response = container.engine.request(
            "POST", f"/exec/{self.id}/start", json={"Tty": tty}, headers=_UPGRADE
        )
        raw: Any = self._response.raw
        reader = raw._fp.fp  # as in the SDK: no public way leads to an upgraded connection
        self._line: socket.socket = reader.raw._sock
        self.output: Iterator[bytes] = (
            iter(partial(reader.read1, 65536), b"") if tty else frames(reader)
        )

    def send(self, data: bytes) -> None:
        with suppress(ConnectionError):  # it has ended, which its output shows
            self._line.sendall(data)

    def end_input(self) -> None:
        self._line.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        with suppress(OSError):
            self._line.shutdown(socket.SHUT_RDWR)  # or closing would wait for the reader
        self._response.close()
