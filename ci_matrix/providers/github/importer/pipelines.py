"""Turns a workflow's `on` into pipelines, and a job's `if` into the pipelines that run it."""

import re
from collections.abc import Iterator

from ci_matrix.adopt.model import Combination, ImportedConfig, UntranslatableError
from ci_matrix.adopt.naming import unique_name
from ci_matrix.adopt.nodes import as_list, as_mapping, as_text, error_at
from ci_matrix.adopt.values import Row
from ci_matrix.errors import Problem
from ci_matrix.matrix.patterns import is_glob
from ci_matrix.matrix.reading import scalars
from ci_matrix.matrix.reading.document import Node, Table
from ci_matrix.providers.github.importer.context import Context

# For each of GitHub's events: the pipeline's name, its `on`, and the filters that carry over.
_EVENTS = {
    "pull_request": ("pr", "pull_request", ("branches",)),
    "push": ("push", "push", ("branches", "tags")),
    "workflow_dispatch": ("manual", "manual", ()),
}
# The parts of GitHub's filter patterns that a glob cannot express.
_NOT_GLOB = re.compile(r"\+|.\?|\[(?![A-Za-z0-9-]+\])|[\x00-\x1f]")


def read_triggers(node: Node | None, config: ImportedConfig) -> None:
    events = _events(node)
    for event, details in events.items():
        if event == "schedule":
            for entry in as_list(details):
                _add_schedule(entry, config)
        elif event in _EVENTS:
            _add_event(event, details, config)
        elif event == "merge_group" and "pull_request" in events:
            continue  # the workflow that we generate for pull requests runs in merge queues too
        else:
            config.todos.append(Problem(details.at, f"no pipeline starts on `{event}`"))
    if not config.pipelines:
        config.pipelines["manual"] = {"on": "manual"}


def _events(node: Node | None) -> dict[str, Node]:
    """`on` is one event, a list of them, or a mapping from each to its options."""
    if isinstance(node, Table):
        return node
    return {as_text(name): name for name in as_list(node)}


def _add_schedule(entry: Node, config: ImportedConfig) -> None:
    try:
        cron = scalars.schedule(as_text(as_mapping(entry).get("cron", entry)))
    except ValueError as error:
        raise error_at(entry, str(error)) from None
    config.pipelines[unique_name("schedule", config.pipelines)] = {"on": "schedule", "cron": cron}
    if "timezone" in as_mapping(entry):
        config.todos.append(Problem(entry.at, "this schedule is now read as UTC"))


def _add_event(event: str, details: Node, config: ImportedConfig) -> None:
    name, trigger, filters = _EVENTS[event]
    config.pipelines[name] = {"on": trigger}
    if not isinstance(details, Table):
        return
    for key, value in details.items():
        if key in filters:
            globs = list(_globs(value, config))
            if globs:
                config.pipelines[name][key] = globs
        else:
            message = f"the pipeline {name!r} ignores `{event}.{key}`"
            if key.startswith("paths"):
                message += "; jobs take `paths`"
            config.todos.append(Problem(value.at, message))


def _globs(node: Node, config: ImportedConfig) -> Iterator[str]:
    """Where no glob is exact, matches more, so that the pipeline misses no run."""
    for pattern in map(as_text, as_list(node)):
        if pattern.startswith("!") or not pattern:
            config.todos.append(Problem(pattern.at, f"the filter {pattern!r} is left out"))
            continue
        glob = re.sub(r"\*+", "*", _NOT_GLOB.sub("*", pattern))
        if glob != re.sub(r"\*+", "*", pattern):
            message = f"the filter {pattern!r} is widened to {glob!r}"
            config.todos.append(Problem(pattern.at, message))
        yield glob


def apply_job_condition(condition: Node, config: ImportedConfig, combination: Combination) -> None:
    """Takes the job out of each pipeline in which its `if` is false."""
    written = " ".join(as_text(condition).split())
    assumed = _assumed_values(written)
    if assumed:
        message = f"the job now runs in forks and for any commit; it had `if: {written}`"
        combination.add_todo(condition.at, message)
    for name, pipeline in config.pipelines.items():
        try:
            if not Context(known=assumed | _values_in(pipeline)).is_true(condition):
                combination.pipelines.remove(name)
        except UntranslatableError as error:
            message = f"the job ran only if {written}, and {error}; set its `pipelines`"
            combination.add_failing_step(condition, message)
            return
    if re.search(r"\b(always|cancelled|failure)\(", written):
        message = "the job now runs only if its needs pass; `after` only orders jobs"
        combination.add_todo(condition.at, message)


def _assumed_values(condition: str) -> Row:
    """Values under which the job runs, for the common conditions that only save machine time."""
    known: Row = {}
    if re.search(r"(?i)\[(skip \w+|\w+ skip)\]", condition):  # obeys [skip ci]
        known |= {"github.event.head_commit.message": "", "github.event.commits": []}
    # Avoids running twice, for the push and for the pull request from the same repository.
    if re.search(r"head\.repo\.full_name != github\.repository\b", condition):
        known |= {"github.repository": "ours", "github.event.pull_request.head.repo.full_name": ""}
    not_in_forks = re.findall(r"(github\.repository(?:_owner)?) == '([^']*)'", condition)
    return known | dict(not_in_forks)


def _values_in(pipeline: dict[str, object]) -> Row:
    """The parts of the `github` context that are the same in every run of the pipeline."""
    event = "workflow_dispatch" if pipeline["on"] == "manual" else str(pipeline["on"])
    known: Row = {"github.event_name": event}
    if event == "pull_request":
        return known | {"github.ref": "refs/pull/1/merge", "github.ref_type": "branch"}
    known["github.event.pull_request"] = None
    match pipeline:
        case {"branches": [str(branch)], **rest} if not is_glob(branch) and "tags" not in rest:
            known["github.ref"] = f"refs/heads/{branch}"
            known["github.ref_name"] = branch
            known["github.ref_type"] = "branch"
    return known
