"""Finds a project's rule files without resolving its matrix, which may be what is broken."""

from pathlib import Path

from ci_matrix.errors import BadFileError, Problem, UsageError
from ci_matrix.files import Folder
from ci_matrix.matrix.load import find_matrix
from ci_matrix.matrix.reading.document import Table, Unreadable, read_document
from ci_matrix.matrix.reading.grammar import RULE_FILES


def named_rule_files(start: Path, file: Path | None = None) -> tuple[Path, list[str]]:
    """The project's root and the files that its `rules` names; none outside a project."""
    try:
        root, name = find_matrix(start, file)
    except UsageError:
        if file:
            raise
        return start, []
    unreadable: list[Problem] = []
    top = read_document(Folder(root, trusted=name if file else ""), name, unreadable)
    if isinstance(top, Unreadable):
        raise BadFileError(unreadable)
    if not isinstance(top, Table) or "rules" not in top:
        return root, []
    problems: list[Problem] = []
    names = RULE_FILES.read(top["rules"], problems)
    if problems or isinstance(names, Unreadable):
        raise BadFileError(problems or unreadable)
    return root, names
