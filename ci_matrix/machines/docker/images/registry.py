"""Pulling and pushing, with the credentials of `docker login`."""

from collections.abc import Callable, Iterable
from typing import Any

from docker.utils import parse_repository_tag

from ci_matrix.cancellation import Stop
from ci_matrix.machines.docker.engine import Engine, engine_error, retry, stream_error
from ci_matrix.records.log import JobLog


def pull(engine: Engine, name: str, log: JobLog, stop: Stop) -> None:
    _transfer(engine, engine.api.pull, "pull", name, log, stop)


def push(engine: Engine, name: str, log: JobLog, stop: Stop) -> None:
    _transfer(engine, engine.api.push, "push", name, log, stop)


def _transfer(
    engine: Engine, call: Callable[..., Any], verb: str, name: str, log: JobLog, stop: Stop
) -> None:
    repository, tag = parse_repository_tag(name)

    def once() -> None:
        with engine.translate_errors(f"{verb} {name}"):
            events = call(repository, tag=tag or "latest", stream=True, decode=True)
            _follow(stop.checking(events), f"{verb} {name}", log)

    retry(once, log, stop)


def _follow(events: Iterable[dict[str, Any]], doing: str, log: JobLog) -> None:
    """Show the transfer's progress, and raise its error if it has one."""
    layers: dict[str, tuple[int, int]] = {}
    for event in events:
        error = stream_error(event)
        if error:
            raise engine_error(doing, error)
        detail, status = event.get("progressDetail") or {}, event.get("status", "")
        if detail.get("total"):
            layers[event["id"]] = detail.get("current", 0), detail["total"]
            done, total = (sum(sizes) / 1e6 for sizes in zip(*layers.values(), strict=True))
            log.progress(f"{status.lower()} {done:,.0f} of {total:,.0f} MB")
        elif status and "progressDetail" not in event:
            log.write(f"{status}\n".encode())
