import sys
from io import BufferedReader
from pathlib import Path
from typing import NamedTuple, cast

import click

from ci_matrix.cli.display.output import paint, print_json, warn
from ci_matrix.cli.options import json_option, project_location, project_options
from ci_matrix.errors import BadFileError
from ci_matrix.files import open_decompressed
from ci_matrix.report.causes import (
    Baseline,
    Cause,
    Rules,
    causes_in,
    failed_tests,
    find_causes,
    load_rules,
    read_baseline,
)
from ci_matrix.report.causes.rulefile import named_rule_files
from ci_matrix.text import printable

FURTHER_SHOWN = 4  # causes listed after the best one
_MAX_PATH_WIDTH = 4096


class Explanation(NamedTuple):
    """What was found in one log, or why it could not be read."""

    path: str
    causes: list[Cause]
    error: BadFileError | None = None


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
@click.option(
    "--baseline",
    metavar="LOG",
    type=click.Path(path_type=Path),
    help="A passing log of the same job. What it says too is discounted.",
)
@json_option
@project_options
def command(
    logs: tuple[str, ...], rule_files: tuple[Path, ...], baseline: Path | None, as_json: bool
) -> None:
    """Find the cause of a failure in any build log.

    A LOG is a log, a JUnit file named *.xml, or - for standard input. Any may be gzipped.

    \b
    Examples:
      ci-matrix explain build.log
      ci-matrix explain build.log --baseline passing.log
      make 2>&1 | ci-matrix explain - --json
    """
    rules = _rules(rule_files)
    passing = read_baseline(baseline, rules) if baseline else None
    if passing and passing.is_empty:
        warn(["the baseline is empty, so nothing is discounted"])
    explanations = [_explain(log, rules, passing) for log in logs]
    readable = [each for each in explanations if not each.error]
    if as_json:
        print_json([_as_json(each) for each in explanations])
    elif readable:
        click.echo("\n\n".join("\n".join(_lines(each)) for each in readable))
    problems = [problem for each in explanations if each.error for problem in each.error.problems]
    if problems:
        raise BadFileError(problems)


def _explain(name: str, rules: Rules, baseline: Baseline | None) -> Explanation:
    path = printable(name, _MAX_PATH_WIDTH)
    try:
        if name == "-":
            with open_decompressed(cast(BufferedReader, sys.stdin.buffer), name, "log") as log:
                return Explanation(path, causes_in(log, rules=rules, baseline=baseline))
        if name.lower().endswith((".xml", ".xml.gz")):
            return Explanation(path, failed_tests(Path(name)))
        return Explanation(path, find_causes(Path(name), rules=rules, baseline=baseline))
    except BadFileError as error:
        return Explanation(path, [], error)


def _rules(files: tuple[Path, ...]) -> Rules:
    """A project's broken files are no reason to leave a log unexplained."""
    try:
        return load_rules(*named_rule_files(*project_location()), files=files)
    except BadFileError as error:
        rules = load_rules(files=files)
        warn([*error.problems, "carrying on without the project's rules"])
        return rules


def _as_json(explanation: Explanation) -> dict[str, object]:
    error = str(explanation.error) if explanation.error else None
    return {"path": explanation.path, "causes": explanation.causes, "error": error}


def _lines(explanation: Explanation) -> list[str]:
    if not explanation.causes:
        return [f"{explanation.path}: no sign of a failure"]
    first, *further = explanation.causes
    remark = " (this line may not say why)" if first.generic else ""
    return [
        f"{explanation.path}:{first.line}: {paint(first.kind, 'red')}{remark}",
        *(f"  | {printable(line)}" for line in first.before),
        f"  > {paint(printable(first.text), 'red')}",
        *(f"  | {printable(line)}" for line in first.after),
        *map(_brief, further[:FURTHER_SHOWN]),
    ]


def _brief(cause: Cause) -> str:
    return f"  also line {cause.line}, {cause.kind}: {printable(cause.summary.strip(), 160)}"
