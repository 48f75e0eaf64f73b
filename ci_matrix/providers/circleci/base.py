"""Hand-written CircleCI config, carried into the generated file as it was typed."""

import textwrap
from collections.abc import Collection, Iterator
from typing import NamedTuple

import yaml

from ci_matrix.errors import BadFileError, Problem, suggest
from ci_matrix.matrix.job import Job
from ci_matrix.matrix.plan import Plan
from ci_matrix.matrix.reading.document import Items, Node, Table, Text
from ci_matrix.providers.graph import Graph

_MERGED = ("parameters", "commands", "jobs", "workflows")
_RESOLVER = yaml.resolver.Resolver()


def as_yaml(node: Node | dict[str, Node], indent: int) -> str:
    if not node:
        return ""
    text = yaml.serialize(_yaml_node(node), allow_unicode=True, width=10**6)
    return textwrap.indent(text, " " * indent)


def _yaml_node(node: object) -> yaml.Node:
    if isinstance(node, dict):
        pairs = [(_yaml_node(key), _yaml_node(value)) for key, value in node.items()]
        return yaml.MappingNode(_RESOLVER.DEFAULT_MAPPING_TAG, pairs)
    if isinstance(node, list):
        return yaml.SequenceNode(_RESOLVER.DEFAULT_SEQUENCE_TAG, [_yaml_node(n) for n in node])
    text = str(node)
    if isinstance(node, Text) and node.plain:
        tag = _RESOLVER.resolve(yaml.ScalarNode, text, (True, False))  # type: ignore[no-untyped-call]
        return yaml.ScalarNode(tag, text)
    return yaml.ScalarNode(_RESOLVER.DEFAULT_SCALAR_TAG, text, style="|" if "\n" in text else '"')


class _Entry(NamedTuple):
    node: Node
    name: str
    settings: dict[str, Node]
    requires: list[Text]


class Listing(NamedTuple):
    """The base's part in one pipeline."""

    text: str  # the entries that it lists there
    added: list[str]  # its jobs that only `after` names
    blocked: dict[str, str]  # each job that is left out, and the one that it requires


class Base:
    """A workflow that has a pipeline's name adds its jobs to that pipeline's."""

    def __init__(self, document: Table | None, pipelines: Collection[str]) -> None:
        self._top: dict[str, Node] = dict(document or {})
        self._top.pop("version", None)
        self._sections = {name: _mapping(self._top.pop(name, None)) for name in _MERGED}
        workflows = self._sections["workflows"]
        workflows.pop("version", None)
        self._entries = {
            name: _jobs(workflows.pop(name)) for name in pipelines if name in workflows
        }
        for section in self._sections.values():
            for name in section:
                if isinstance(name, Text) and name.startswith("ci-matrix-"):
                    raise BadFileError(
                        [Problem(name.at, "ci-matrix-* names are ours; rename this")]
                    )

    def sections(self) -> dict[str, str]:
        merged = {name: as_yaml(section, 2) for name, section in self._sections.items()}
        return merged | {"other": as_yaml(self._top, 0)}

    def listing(self, plan: Plan, graph: Graph) -> Listing:
        """Like one of ours, a job that requires one which does not run is left out."""
        entries = [_entry(node) for node in self._entries.get(graph.pipeline.name, ())]
        names = {entry.name for entry in entries}
        waited_for = {name: n.job for n in graph.nodes.values() for name in n.job.after_base}
        added = [name for name in waited_for if name not in names]
        problems = [p for name in added for p in self._lacking(name, waited_for[name], graph)]
        problems += _unknown_requires(entries, {*names, *added, *plan.jobs, graph.gate})
        if problems:
            raise BadFileError(problems)
        absent = set(plan.jobs) - set(graph.nodes) - names if entries else set()
        blocked: dict[str, str] = {}
        while more := {
            entry.name: name for entry in entries for name in entry.requires if name in absent
        }:
            blocked |= more
            absent |= set(more)
            entries = [entry for entry in entries if entry.name not in more]
        return Listing(as_yaml(Items(entry.node for entry in entries), 6), added, blocked)

    def _lacking(self, name: str, waiting: Job, graph: Graph) -> Iterator[Problem]:
        parameters = _mapping(_mapping(self._sections["jobs"][name]).get("parameters"))
        for parameter, settings in parameters.items():
            if "default" not in _mapping(settings):
                advice = f"list it with a value in the base's workflow {graph.pipeline.name}"
                message = f"the base's job {name} has no default for {parameter!r}; {advice}"
                yield Problem(waiting.origin("after"), message)


def _unknown_requires(entries: list[_Entry], known: set[str]) -> Iterator[Problem]:
    if any("matrix" in entry.settings or "<<" in entry.name for entry in entries):
        return  # only CircleCI knows the names that these make
    for name in (name for entry in entries for name in entry.requires):
        if name not in known and not name.startswith("ci-matrix "):
            message = f"`requires` names {name!r}, which is no job{suggest(name, known)}"
            yield Problem(name.at, message)


def _entry(node: Node) -> _Entry:
    job, given = next(iter(node.items())) if node and isinstance(node, Table) else (node, None)
    settings = _mapping(given)
    listed = settings.get("requires")
    items = listed if isinstance(listed, Items) else []
    names = (name for item in items for name in (item if isinstance(item, Table) else [item]))
    requires = [name for name in names if isinstance(name, Text)]
    return _Entry(node, str(settings.get("name", job)), settings, requires)


def _mapping(node: Node | None) -> dict[str, Node]:
    if node and not isinstance(node, Table):
        raise BadFileError([Problem(node.at, "expected a mapping, as in any CircleCI config")])
    return dict(node) if isinstance(node, Table) else {}


def _jobs(workflow: Node) -> Items:
    if isinstance(workflow, Table) and len(workflow) == 1:
        jobs = workflow.get("jobs")
        if isinstance(jobs, Items):
            return jobs
    message = "a workflow named after a pipeline holds only a list of `jobs`; trim it, or rename it"
    raise BadFileError([Problem(workflow.at, message)])
