"""`import`: reads a CI file with its provider's importer, and writes it as a matrix file."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from ci_matrix.adopt import yaml_writer
from ci_matrix.adopt.destination import Destination, Written
from ci_matrix.adopt.folding.matrices import Matrices
from ci_matrix.adopt.model import (
    LAST_POSITION,
    Combination,
    ImportedConfig,
    ImportedJob,
    Importer,
    Project,
)
from ci_matrix.adopt.stand_in import add_stand_ins
from ci_matrix.errors import BadFileError, Problem, UsageError, count_of
from ci_matrix.files import Folder, refusal
from ci_matrix.matrix.job import UNTRANSLATED
from ci_matrix.matrix.reading.document import Table, Text, read_document


def import_file(file: Path, destination: Destination, importers: Sequence[Importer]) -> Written:
    """Translates the file with the first importer that recognises it."""
    name = file.as_posix()
    config = _read(destination, name, importers)
    for job in config.jobs.values():
        _note_steps_that_never_run(job)
        _fail_empty_combinations(job)
    body = _body(config)
    written = destination.write(f"{_header(name, config, destination)}\n\n{body}", config.files)

    combinations = [one for job in config.jobs.values() for one in job.combinations]
    written.todos += sorted({*config.todos, *_step_todos(combinations)})
    written.notes += [*_notes(combinations), *config.notes]
    return written


def _read(destination: Destination, name: str, importers: Sequence[Importer]) -> ImportedConfig:
    root = destination.root
    if not (root / name).is_file():
        examples = " or ".join(importer.USUAL_PATH for importer in importers)
        raise UsageError(f"there is no file {name}; name one like {examples}")
    problems: list[Problem] = []
    document = read_document(Folder(root, trusted=name), name, problems)
    if problems:
        raise BadFileError(problems)
    for importer in importers:
        if isinstance(document, Table) and importer.recognises(document):
            project = Project(Folder(root), Path(destination.name).parent.as_posix())
            config = importer.read(document, project)
            if config.jobs:
                add_stand_ins(config, project)
                return config
            break
    kinds = " or ".join(importer.FILE_KIND for importer in importers)
    raise refusal(name, f"this has no `jobs`; name {kinds}")


def _note_steps_that_never_run(job: ImportedJob) -> None:
    """A step that every combination skips would otherwise vanish without a trace."""
    message = "no combination meets this step's condition, so it is left out"
    first = job.combinations[0]
    for position, step in first.skipped_steps.items():
        if all(position in other.skipped_steps for other in job.combinations):
            first.omit_step(position, step, message)


def _fail_empty_combinations(job: ImportedJob) -> None:
    """A job with nothing left to run would pass without having checked anything."""
    message = "no step of this job is left; write one"
    for combination in job.combinations:
        if not combination.provider_steps and not any(step.run for step in combination.steps):
            combination.add_failing_step(Text.of("", job.at), message, LAST_POSITION)


def _header(name: str, config: ImportedConfig, destination: Destination) -> str:
    intro = (
        f"Imported from {name}, whose lines each TODO cites. Where leaving something out could "
        f'hide a failure, a step named "{UNTRANSLATED}" fails the job until you replace it.'
    )
    paragraphs = [yaml_writer.wrap_comment(intro, hanging_indent="")]
    for todo in sorted(set(config.todos)):
        paragraphs.append(yaml_writer.wrap_comment(f"TODO (line {todo.at.line}): {todo.message}"))
    comments = yaml_writer.comment_lines("\n".join(paragraphs))
    return "\n".join([destination.schema_line, *comments, destination.first_keys])


def _body(config: ImportedConfig) -> str:
    matrices = Matrices(config)
    sections = {
        "providers": {config.provider: config.options},
        "pipelines": config.pipelines,
        "runners": config.runners,
        "values": matrices.facts,
        "matrices": yaml_writer.Spaced(matrices.by_name),
    }
    return "\n".join(yaml_writer.dump({key: part}) for key, part in sections.items() if part)


def _step_todos(combinations: list[Combination]) -> Iterator[Problem]:
    for combination in combinations:
        for step in combination.steps:
            if step.todo and step.fails_job:
                yield Problem(step.todo.at, f"{step.todo.message} (the job fails here)")
            elif step.todo:
                yield step.todo


def _notes(combinations: list[Combination]) -> Iterator[str]:
    failing = sum(any(step.fails_job for step in one.steps) for one in combinations)
    if failing:
        yield f'{count_of(failing, "job")} will fail at a step named "{UNTRANSLATED}"'
    without_image = sum("image" not in one.settings for one in combinations)
    if without_image:
        yield (
            f"`ci-matrix run` would run {count_of(without_image, 'job')} directly on this machine, "
            "skipping any for another system; set `image` to run them in Docker"
        )
