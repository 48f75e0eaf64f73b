"""The pipelines that run a job. CircleCI builds every branch, as `pr` and `main` do together."""

import re
from collections.abc import Mapping

from ci_matrix.adopt.data import items, table, text
from ci_matrix.adopt.model import Combination, Source, UntranslatableError, checked
from ci_matrix.adopt.naming import name_for
from ci_matrix.matrix.reading import scalars
from ci_matrix.matrix.reading.document import Node, Table
from ci_matrix.providers.circleci.importer.scope import matches

_MAIN = ["main", "master"]
PIPELINES: dict[str, dict[str, object]] = {
    "pr": {"on": "pull_request"},
    "main": {"on": "push", "branches": _MAIN},
}


def pipelines_of(
    workflow: Mapping[str, Node], filters: Node | None, source: Source, to: Combination
) -> list[str]:
    if filters and not isinstance(filters, Table):
        raise UntranslatableError(f"the job ran only if {filters}; set its `pipelines`")
    names = _on_branches(table(filters).get("branches"), to)
    if "triggers" in workflow:
        return [_scheduled(one, source) for one in items(workflow["triggers"]) if names]
    if tags := table(table(filters).get("tags")):
        if "ignore" in tags and "only" not in tags and matches_any(tags["ignore"], "any"):
            return names
        if "ignore" in tags:
            raise UntranslatableError("a pipeline cannot ignore tags; name those that it runs on")
        globs = list(map(_glob, items(tags.get("only"))))
        names.append(_added("tags", {"on": "push", "tags": globs or ["*"]}, source))
    return names


def matches_any(patterns: Node, branch: str) -> bool:
    return any(
        matches(pattern[1:-1], branch) if pattern.startswith("/") else pattern == branch
        for pattern in map(text, items(patterns))
    )


def _on_branches(node: Node | None, to: Combination) -> list[str]:
    rules = table(node)
    if "only" in rules and not matches_any(rules["only"], "any/branch"):
        listed = list(map(text, items(rules["only"])))
        if not set(listed) <= set(_MAIN):
            message = f"the job ran only on {', '.join(listed)}; give it a pipeline of its own"
            raise UntranslatableError(message)
        return ["main"]
    if "ignore" not in rules:
        return list(PIPELINES)
    ignored = rules["ignore"]
    samples = {"pr": ["any/branch"], "main": _MAIN}
    names = [n for n, some in samples.items() if not any(matches_any(ignored, b) for b in some)]
    if names and not set(map(text, items(ignored))) <= set(_MAIN):
        to.remark(ignored.at, "the job now runs on the branches that it ignored too")
    return names


def _scheduled(trigger: Node, source: Source) -> str:
    schedule = table(table(trigger).get("schedule"))
    cron = str(text(schedule.get("cron", trigger)))
    checked((cron,), scalars.schedule)
    only = items(table(table(schedule.get("filters")).get("branches")).get("only"))
    branches = {"branches": list(map(_glob, only))} if only else {}
    return _added("schedule", {"on": "schedule", "cron": cron, **branches}, source)


def _added(wanted: str, pipeline: dict[str, object], source: Source) -> str:
    name = name_for(pipeline, wanted, source.pipelines)
    source.pipelines[name] = pipeline
    return name


def _glob(node: Node) -> str:
    pattern = str(text(node))
    if pattern.startswith("/"):
        pattern = re.sub(r"\.[*+]", "*", pattern[1:-1].removeprefix("^").removesuffix("$"))
        pattern = re.sub(r"\\([./-])", r"\1", pattern)
    if not re.fullmatch(r"[\w./*-]+", pattern):
        raise UntranslatableError(f"no glob says {node}; write a pipeline for it")
    return pattern
