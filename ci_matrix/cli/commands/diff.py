import click

from ci_matrix import git
from ci_matrix.cli.cpu_limit import time_limited
from ci_matrix.cli.display.comparison import as_markdown, as_text
from ci_matrix.cli.display.output import print_json
from ci_matrix.cli.options import json_option, pass_plan
from ci_matrix.cli.revision import Revision
from ci_matrix.errors import BadFileError
from ci_matrix.matrix.compare import compare
from ci_matrix.matrix.load import MATRIX_FILES, resolve
from ci_matrix.matrix.plan import Plan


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
    changed = git.changed_since(plan.root, git.known_commit(plan.root, revision)) or ()
    comparison = compare(_plan_at(plan, revision), plan, changed)
    if as_json or form == "json":
        print_json(comparison)
    else:
        click.echo((as_markdown if markdown or form == "markdown" else as_text)(comparison))


def _plan_at(plan: Plan, revision: str) -> Plan | None:
    files = Revision(plan.root, revision)
    name = next(
        filter(files.exists, MATRIX_FILES if plan.file in MATRIX_FILES else [plan.file]), None
    )
    try:
        return resolve(files, plan.root, name) if name else None
    except BadFileError as error:
        raise BadFileError(
            problem._replace(at=problem.at._replace(file=f"{revision}:{problem.at.file}"))
            for problem in error.problems
        ) from None
