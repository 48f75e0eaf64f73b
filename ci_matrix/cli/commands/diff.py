from pathlib import Path

import click

from ci_matrix.cli.changes import changed_setups
from ci_matrix.cli.cpu_limit import time_limited
from ci_matrix.cli.display.comparison import as_markdown, as_text
from ci_matrix.cli.display.output import print_json
from ci_matrix.cli.options import json_option, pass_plan
from ci_matrix.errors import BadFileError
from ci_matrix.files import TextFile, decode, refusal
from ci_matrix.matrix.compare import compare
from ci_matrix.matrix.load import MATRIX_FILES, resolve
from ci_matrix.matrix.plan import Plan
from ci_matrix.workspace.changes import changed_since
from ci_matrix.workspace.manifest import commit_tree, read_committed


@click.command("diff")
@click.argument("revision", metavar="REV")
@time_limited
@pass_plan
@click.option("--format", "form", type=click.Choice(["text", "markdown", "json"]), default="text")
@click.option("--markdown", is_flag=True, help="The same as --format markdown.")
@json_option
def command(plan: Plan, revision: str, form: str, markdown: bool, as_json: bool) -> None:
    """Say which jobs were added, removed, disabled or altered since REV.

    \b
    Examples:
      ci-matrix diff HEAD
      ci-matrix diff origin/main --markdown
    """
    changes = changed_since(plan.root, revision)
    comparison = compare(_plan_at(plan, revision), plan, changed_setups(plan, changes))
    if as_json or form == "json":
        print_json(comparison)
    elif markdown or form == "markdown":
        click.echo(as_markdown(comparison))
    else:
        click.echo(as_text(comparison))


def _plan_at(plan: Plan, revision: str) -> Plan | None:
    files = _CommitFiles(plan.root, revision)
    # The file may have had the other ending, .yml or .yaml, in that commit.
    candidates = MATRIX_FILES if plan.file in MATRIX_FILES else [plan.file]
    name = next(filter(files.exists, candidates), None)
    if name is None:
        return None
    try:
        return resolve(files, plan.root, name)
    except BadFileError as error:
        raise BadFileError(
            problem._replace(at=problem.at._replace(file=f"{revision}:{problem.at.file}"))
            for problem in error.problems
        ) from None


class _CommitFiles:
    """A project's files as they were in a commit."""

    def __init__(self, root: Path, revision: str) -> None:
        self._tree = commit_tree(root, revision)

    def exists(self, name: str) -> bool:
        return read_committed(self._tree, name) is not None

    def read(self, name: str, lenient: bool = False) -> TextFile:
        data = read_committed(self._tree, name)
        if data is None:
            raise refusal(name, "this is not a file")
        return decode(data, name, lenient)
