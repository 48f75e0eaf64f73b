from pathlib import Path

import click
import msgspec

from ci_matrix.cli.display.output import paint, print_json, warn
from ci_matrix.cli.options import json_option, project_location, project_options
from ci_matrix.errors import BadFileError
from ci_matrix.report.causes import Cause, Rules, load_rules, printable
from ci_matrix.report.causes.explaining import Explanation, explain
from ci_matrix.report.causes.project import named_rule_files

FURTHER_SHOWN = 4


@click.command("explain")
@click.argument("logs", nargs=-1, required=True, metavar="LOG...")
@click.option(
    "--rules",
    "rule_files",
    multiple=True,
    metavar="FILE",
    type=click.Path(path_type=Path),
    help="Try this file's rules first.",
)
@json_option
@project_options
def command(logs: tuple[str, ...], rule_files: tuple[Path, ...], as_json: bool) -> None:
    """Find the cause of a failure in any build log.

    A LOG may be gzipped, a JUnit file named *.xml, or - for standard input.

    \b
    Examples:
      ci-matrix explain build.log
      make 2>&1 | ci-matrix explain - --json
    """
    rules = _rules(rule_files)
    found = [explain(log, rules) for log in logs]
    if as_json:
        print_json([msgspec.structs.asdict(each) | {"error": _error(each)} for each in found])
    elif shown := ["\n".join(_lines(each)) for each in found if not each.error]:
        # GitHub's runner obeys "##[command]" anywhere in a line.
        click.echo("\n\n".join(shown).replace("##[", "## ["))
    if problems := [problem for each in found if each.error for problem in each.error.problems]:
        raise BadFileError(problems)


def _rules(files: tuple[Path, ...]) -> Rules:
    """A project's broken files are no reason to leave a log unexplained."""
    try:
        return load_rules(*named_rule_files(*project_location()), files=files)
    except BadFileError as error:
        rules = load_rules(files=files)
        warn([*error.problems, "carrying on without the project's rules"])
        return rules


def _error(explanation: Explanation) -> str | None:
    return str(explanation.error) if explanation.error else None


def _lines(explanation: Explanation) -> list[str]:
    if not explanation.causes:
        return [f"{explanation.path}: no sign of a failure"]
    first, *further = explanation.causes
    remark = " (this line may not say why)" if first.generic else ""
    return [
        f"{explanation.path}:{first.line}: {paint(first.kind, 'red')}{remark}",
        *(f"  | {line}" for line in first.before),
        f"  > {paint(first.text, 'red')}",
        *(f"  | {line}" for line in first.after),
        *map(_brief, further[:FURTHER_SHOWN]),
    ]


def _brief(cause: Cause) -> str:
    return f"  also line {cause.line}, {cause.kind}: {printable(cause.summary.strip(), 160)}"
