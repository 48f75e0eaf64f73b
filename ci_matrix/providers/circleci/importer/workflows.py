"""Reads `workflows`: each invocation of a job, what it requires, and the pipelines that run it."""

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from ci_matrix.adopt.model import Combination, ImportedConfig, UntranslatableError, validated
from ci_matrix.adopt.nodes import as_list, as_mapping, as_text, error_at
from ci_matrix.adopt.values import MAX_COMBINATIONS, Data
from ci_matrix.errors import suggest
from ci_matrix.matrix.reading import scalars
from ci_matrix.matrix.reading.document import Items, Node, Table, Text
from ci_matrix.providers.circleci.importer.parameters import Scope, regex_matches, split_call

EXTRA_STEP_KEYS = ("pre-steps", "post-steps")
# Any other key of an invocation is an argument for the job.
_RESERVED_KEYS = {"name", "requires", "filters", "context", "matrix", "type", "serial-group"}
_RESERVED_KEYS |= {*EXTRA_STEP_KEYS}

_MAIN_BRANCHES = ["main", "master"]
_OTHER_BRANCH = "any/branch"  # a sample, to try a filter on
# CircleCI builds every branch by default. These two pipelines together come closest to that.
BRANCH_PIPELINES: dict[str, dict[str, object]] = {
    "pr": {"on": "pull_request"},
    "main": {"on": "push", "branches": _MAIN_BRANCHES},
}


@dataclass(kw_only=True, eq=False)
class Invocation:
    """An entry in a workflow's `jobs`. An entry with a `matrix` gives one for each row."""

    job: str
    workflow: Mapping[str, Node]
    entry: Node
    keys: dict[str, Node]  # all that the entry sets
    arguments: dict[str, Node]  # for the job's parameters
    axes: dict[str, list[Node]]  # the parameters of its matrix
    scope: Scope  # has its row of the matrix
    names: list[str] = field(default_factory=list)  # by which `requires` can refer to it
    needs: list["Invocation"] = field(default_factory=list)

    def value(self, node: Node) -> Data:
        """The node with its parameters filled in. Text that cannot be evaluated stays as it is."""
        if isinstance(node, Table):
            return {str(key): self.value(item) for key, item in node.items()}
        if isinstance(node, Items):
            return list(map(self.value, node))
        try:
            return self.scope.text(node)
        except UntranslatableError:
            return str(node)

    def required_names(self) -> list[str]:
        names = []
        for item in as_list(self.keys.get("requires")):
            if isinstance(item, Table):  # {job: status}
                names += [key for key, _ in item.entries()]
            else:
                names.append(as_text(item))
        return [str(self.value(name)) for name in names]


def read_invocations(document: Table, scope: Scope) -> list[Invocation]:
    """Those of all workflows, and one for each job that no workflow names, so that none is lost."""
    workflows = as_mapping(document.get("workflows"))
    invocations = []
    for name, node in workflows.items():
        if name == "version":
            continue
        workflow = as_mapping(node)
        in_workflow: list[Invocation] = []
        for entry in as_list(workflow.get("jobs")):
            in_workflow += _expand_entry(entry, workflow, scope)
        _link_requires(in_workflow)
        invocations += in_workflow

    invoked = {invocation.job for invocation in invocations}
    for name, job in as_mapping(document.get("jobs")).items():
        if name in invoked:
            continue
        workflow = {"when": Text.of("false", job.at, plain=True)}
        if name == "build" and not workflows:  # CircleCI runs this job if there is no workflow
            workflow = {}
        invocations += _expand_entry(Text.of(name, job.at), workflow, scope)
    return invocations


def _expand_entry(entry: Node, workflow: Mapping[str, Node], scope: Scope) -> Iterator[Invocation]:
    job, details = split_call(entry)
    keys = as_mapping(details)
    matrix = as_mapping(keys.get("matrix"))
    axes = {str(name): as_list(node) for name, node in as_mapping(matrix.get("parameters")).items()}
    if not 0 < math.prod(map(len, axes.values())) <= MAX_COMBINATIONS:
        message = f"a matrix needs from 1 to {MAX_COMBINATIONS:,} combinations; correct this one"
        raise error_at(keys["matrix"], message)
    fixed_arguments = {str(key): node for key, node in keys.items() if key not in _RESERVED_KEYS}
    excluded = [as_mapping(row) for row in as_list(matrix.get("exclude"))]
    for values in itertools.product(*axes.values()):
        row = dict(zip(axes, values, strict=True))
        if row in excluded:
            continue
        invocation = Invocation(
            job=job,
            workflow=workflow,
            entry=entry,
            keys=keys,
            arguments=row | fixed_arguments,
            axes=axes,
            scope=scope.with_values("matrix", row),
        )
        if matrix:  # one name refers to all of its rows
            invocation.names.append(as_text(matrix["alias"]) if "alias" in matrix else job)
        if "name" in keys:
            invocation.names.append(str(invocation.value(keys["name"])))
        else:
            invocation.names.append("-".join([job, *map(str, row.values())]))
        yield invocation


def _link_requires(invocations: list[Invocation]) -> None:
    by_name = defaultdict(list)
    for invocation in invocations:
        for name in dict.fromkeys(invocation.names):
            by_name[name].append(invocation)
    for invocation in invocations:
        for name in invocation.required_names():
            if name not in by_name:
                message = f"`requires` names {name!r}, which is no job{suggest(name, by_name)}"
                raise error_at(invocation.keys["requires"], message)
            invocation.needs += by_name[name]


def set_pipelines(
    invocation: Invocation, scope: Scope, config: ImportedConfig, combination: Combination
) -> None:
    """Chooses the pipelines from the job's filters, and its workflow's triggers and condition."""
    workflow = invocation.workflow
    filters = invocation.keys.get("filters")
    # If the filters cannot be translated, the job stays in these, so that its failure is seen.
    combination.pipelines = list(BRANCH_PIPELINES)
    with combination.translating(invocation.keys.get("filters", invocation.entry)):
        combination.pipelines = _filtered_pipelines(workflow, filters, config, combination)
    for key, expected in (("when", True), ("unless", False)):
        if key in workflow:
            with combination.translating(workflow[key]):
                if scope.is_true(workflow[key]) != expected:
                    combination.pipelines = []


def _filtered_pipelines(
    workflow: Mapping[str, Node],
    filters: Node | None,
    config: ImportedConfig,
    combination: Combination,
) -> list[str]:
    if filters and not isinstance(filters, Table):
        raise UntranslatableError(f"the job ran only if {filters}; set its `pipelines`")
    names = _branch_pipelines(as_mapping(as_mapping(filters).get("branches")), combination)
    if "triggers" in workflow:  # a scheduled workflow does not run on pushes
        return [_add_schedule(one, config) for one in as_list(workflow["triggers"]) if names]
    tags = as_mapping(as_mapping(filters).get("tags"))
    if not tags:  # CircleCI builds a tag only for jobs that have a filter for tags
        return names
    if "ignore" in tags:
        if "only" not in tags and _filter_matches(tags["ignore"], "any"):
            return names
        raise UntranslatableError("a pipeline cannot ignore tags; name those that it runs on")
    globs = list(map(_to_glob, as_list(tags.get("only"))))
    return [*names, config.add_pipeline("tags", {"on": "push", "tags": globs or ["*"]})]


def _branch_pipelines(branches: Mapping[str, Node], combination: Combination) -> list[str]:
    if "only" in branches and not _filter_matches(branches["only"], _OTHER_BRANCH):
        listed = list(map(as_text, as_list(branches["only"])))
        if not set(listed) <= set(_MAIN_BRANCHES):
            message = f"the job ran only on {', '.join(listed)}; give it a pipeline of its own"
            raise UntranslatableError(message)
        return ["main"]
    if "ignore" not in branches:
        return list(BRANCH_PIPELINES)
    ignored = branches["ignore"]
    names = []
    if not _filter_matches(ignored, _OTHER_BRANCH):
        names.append("pr")
    if not any(_filter_matches(ignored, branch) for branch in _MAIN_BRANCHES):
        names.append("main")
    if names and not set(map(as_text, as_list(ignored))) <= set(_MAIN_BRANCHES):
        combination.add_todo(ignored.at, "the job now runs on the branches that it ignored too")
    return names


def _filter_matches(patterns: Node, ref: str) -> bool:
    """A pattern is a name, or a regular expression between slashes."""
    return any(
        regex_matches(pattern[1:-1], ref) if pattern.startswith("/") else pattern == ref
        for pattern in map(as_text, as_list(patterns))
    )


def _add_schedule(trigger: Node, config: ImportedConfig) -> str:
    schedule = as_mapping(as_mapping(trigger).get("schedule"))
    cron = str(as_text(schedule.get("cron", trigger)))
    validated((cron,), scalars.schedule)
    pipeline: dict[str, object] = {"on": "schedule", "cron": cron}
    branches = as_mapping(as_mapping(schedule.get("filters")).get("branches"))
    only = as_list(branches.get("only"))
    if only:
        pipeline["branches"] = list(map(_to_glob, only))
    return config.add_pipeline("schedule", pipeline)


def _to_glob(node: Node) -> str:
    """Handles a name, or a regular expression whose only special parts are `.*` and `.+`."""
    pattern = str(as_text(node))
    if pattern.startswith("/"):
        pattern = re.sub(r"\.[*+]", "*", pattern[1:-1].removeprefix("^").removesuffix("$"))
        pattern = re.sub(r"\\([./-])", r"\1", pattern)
    if not re.fullmatch(r"[\w./*-]+", pattern):
        raise UntranslatableError(f"no glob says {node}; write a pipeline for it")
    return pattern
