"""A workflow's `on`, as pipelines."""

import re
from collections.abc import Iterator

from ci_matrix.adopt.data import items, mistake, table, text
from ci_matrix.adopt.model import Source
from ci_matrix.adopt.naming import unused
from ci_matrix.errors import Problem
from ci_matrix.matrix.reading import scalars
from ci_matrix.matrix.reading.document import Node, Table

_EVENTS = {
    "pull_request": ("pr", "pull_request", ("branches",)),
    "push": ("push", "push", ("branches", "tags")),
    "workflow_dispatch": ("manual", "manual", ()),
}


def read_triggers(node: Node | None, source: Source) -> None:
    events = dict(node) if isinstance(node, Table) else {text(n): n for n in items(node)}
    for event, details in events.items():
        options = details if isinstance(details, Table) else {}
        if event == "schedule":
            for entry in items(details):
                name = unused("schedule", source.pipelines)
                source.pipelines[name] = {"on": "schedule", "cron": _cron(entry)}
                if "timezone" in table(entry):
                    source.todos.append(Problem(entry.at, "this schedule is now read as UTC"))
        elif event in _EVENTS:
            name, trigger, filters = _EVENTS[event]
            source.pipelines[name] = {"on": trigger}
            for key, value in options.items():
                if key in filters and (globs := list(_globs(value, source))):
                    source.pipelines[name][key] = globs
                elif key not in filters:
                    advice = "; jobs take `paths`" if key.startswith("paths") else ""
                    message = f"the pipeline {name!r} ignores `{event}.{key}`{advice}"
                    source.todos.append(Problem(value.at, message))
        elif not (event == "merge_group" and "pull_request" in events):
            source.todos.append(Problem(details.at, f"no pipeline starts on `{event}`"))
    source.pipelines = source.pipelines or {"manual": {"on": "manual"}}


def _cron(entry: Node) -> str:
    try:
        return scalars.schedule(text(table(entry).get("cron", entry)))
    except ValueError as error:
        raise mistake(entry, str(error)) from None


def _globs(node: Node, source: Source) -> Iterator[str]:
    for pattern in map(text, items(node)):
        glob = re.sub(
            r"\*+", "*", re.sub(r"\+|.\?|\[(?![A-Za-z0-9-]+\])|[\x00-\x1f]", "*", pattern)
        )
        if pattern.startswith("!") or not pattern:
            source.todos.append(Problem(pattern.at, f"the filter {pattern!r} is left out"))
            continue
        if glob != re.sub(r"\*+", "*", pattern):
            source.todos.append(
                Problem(pattern.at, f"the filter {pattern!r} is widened to {glob!r}")
            )
        yield glob
