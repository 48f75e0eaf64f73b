"""`import`: a GitHub workflow or a CircleCI config, as a matrix file."""

from collections.abc import Iterator
from pathlib import Path

from ci_matrix.adopt import emitting
from ci_matrix.adopt.data import table
from ci_matrix.adopt.folding.matrices import Matrices
from ci_matrix.adopt.model import Combination, Source, SourceJob, Step
from ci_matrix.adopt.writing import Destination, Written
from ci_matrix.errors import BadFileError, Problem, UsageError, count_of
from ci_matrix.files import Folder, refusal
from ci_matrix.matrix.job import UNTRANSLATED
from ci_matrix.matrix.reading.document import Table, Text, read_document
from ci_matrix.providers.circleci.importer.config import Config
from ci_matrix.providers.github.importer.workflow import read_workflow

_LAST = (10**6,)


def import_file(file: Path, destination: Destination) -> Written:
    name = file.as_posix()
    source = _read(destination.root, name)
    for job in source.jobs.values():
        _mark_gaps(job)
    matrices = Matrices(source)
    sections = {
        "providers": {source.provider: {}},
        "pipelines": source.pipelines,
        "runners": source.runners,
        "values": matrices.facts,
    }
    parts = [_head(name, source, destination)]
    parts += ["\n".join(emitting.lines({key: part})) for key, part in sections.items() if part]
    bodies = (emitting.lines({key: one}, 1) for key, one in matrices.by_name.items())
    indented = ("\n".join(line and f"  {line}" for line in body) for body in bodies)
    parts.append("matrices:\n" + "\n\n".join(indented))
    written = destination.write("\n\n".join(parts) + "\n")
    combinations = [one for job in source.jobs.values() for one in job.combinations]
    written.todos += sorted({*source.todos, *_todos(combinations)})
    written.notes += _notes(source, combinations)
    return written


def _read(root: Path, name: str) -> Source:
    if not (root / name).is_file():
        advice = "name one like .github/workflows/ci.yml or .circleci/config.yml"
        raise UsageError(f"there is no file {name}; {advice}")
    problems: list[Problem] = []
    top = read_document(Folder(root, trusted=name), name, problems)
    if problems:
        raise BadFileError(problems)
    source = None
    if isinstance(top, Table) and top.keys() & {"jobs", "workflows"}:
        jobs = [job for job in table(top.get("jobs")).values() if isinstance(job, Table)]
        marks = "on" in top or any(job.keys() & {"runs-on", "uses"} for job in jobs)
        source = read_workflow(top) if marks and "jobs" in top else Config(top).source
    if not (source and source.jobs):
        raise refusal(name, "this has no `jobs`; name a GitHub workflow or a CircleCI config")
    return source


def _mark_gaps(job: SourceJob) -> None:
    first = job.combinations[0]
    for slot, step in first.passed_over.items():
        if all(slot in other.passed_over for other in job.combinations):
            first.skip(slot, step, "no combination meets this step's condition, so it is left out")
    for combination in job.combinations:
        if not any(step.run for step in combination.steps):
            combination.block(Text.of("", job.at), "no step of this job is left; write one", _LAST)


def _head(name: str, source: Source, destination: Destination) -> str:
    intro = (
        f"Imported from {name}, whose lines each TODO cites. Where leaving something out could "
        f'hide a failure, a step named "{UNTRANSLATED}" fails the job until you replace it.'
    )
    todos = (f"TODO (line {todo.at.line}): {todo.message}" for todo in sorted(set(source.todos)))
    text = "\n".join([emitting.wrapped(intro).replace("\n  ", "\n"), *map(emitting.wrapped, todos)])
    return "\n".join([destination.schema_line, *emitting.comment(text), destination.opening])


def _todos(combinations: list[Combination]) -> Iterator[Problem]:
    def described(step: Step, todo: Problem) -> Problem:
        return Problem(todo.at, todo.message + (" (the job fails here)" if step.blocks else ""))

    return (described(s, s.todo) for one in combinations for s in one.steps if s.todo)


def _notes(source: Source, combinations: list[Combination]) -> Iterator[str]:
    if failing := sum(any(step.blocks for step in one.steps) for one in combinations):
        yield f'{count_of(failing, "job")} will fail at a step named "{UNTRANSLATED}"'
    if bare := sum("image" not in one.settings for one in combinations):
        yield (
            f"`ci-matrix run` would run {count_of(bare, 'job')} directly on this machine, "
            "skipping any for another system; set `image` to run them in Docker"
        )
    if source.provider == "circleci":
        yield "move .circleci/config.yml away before `ci-matrix generate`, which never replaces it"
