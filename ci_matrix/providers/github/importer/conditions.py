"""A job's `if`, as the pipelines that run it."""

import re

from ci_matrix.adopt.data import Row, text
from ci_matrix.adopt.model import Combination, Source, UntranslatableError
from ci_matrix.matrix.patterns import is_glob
from ci_matrix.matrix.reading.document import Node
from ci_matrix.providers.github.importer.context import Context


def choose_pipelines(condition: Node, source: Source, to: Combination) -> None:
    written = " ".join(text(condition).split())
    usual = _assumptions(written)
    if usual:
        to.remark(
            condition.at, f"the job now runs in forks and for any commit; it had `if: {written}`"
        )
    for name, pipeline in source.pipelines.items():
        try:
            if not Context(known=usual | _known_in(pipeline)).holds(condition):
                to.pipelines.remove(name)
        except UntranslatableError as error:
            to.block(condition, f"the job ran only if {written}, and {error}; set its `pipelines`")
            return
    if re.search(r"\b(always|cancelled|failure)\(", written):
        to.remark(condition.at, "the job now runs only if its needs pass; `after` only orders jobs")


def _assumptions(condition: str) -> Row:
    """The usual case, for the idioms that only save a run: in a fork, twice, or for [skip ci]."""
    known: Row = {}
    if re.search(r"(?i)\[(skip \w+|\w+ skip)\]", condition):
        known |= {"github.event.head_commit.message": "", "github.event.commits": []}
    if re.search(r"head\.repo\.full_name != github\.repository\b", condition):
        known |= {"github.repository": "ours", "github.event.pull_request.head.repo.full_name": ""}
    return known | dict(re.findall(r"(github\.repository(?:_owner)?) == '([^']*)'", condition))


def _known_in(pipeline: dict[str, object]) -> Row:
    """What the `github` context holds in each run of the pipeline."""
    event = "workflow_dispatch" if pipeline["on"] == "manual" else str(pipeline["on"])
    known: Row = {"github.event_name": event}
    if event == "pull_request":
        return known | {"github.ref": "refs/pull/1/merge", "github.ref_type": "branch"}
    known["github.event.pull_request"] = None
    match pipeline:
        case {"branches": [str(branch)], **rest} if not is_glob(branch) and "tags" not in rest:
            known |= {"github.ref": f"refs/heads/{branch}", "github.ref_name": branch}
            known["github.ref_type"] = "branch"
    return known
