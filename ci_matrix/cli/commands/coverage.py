import re
from decimal import Decimal
from pathlib import Path

import click

from ci_matrix import git
from ci_matrix.cli.display.coverage import coverage_lines, require
from ci_matrix.cli.display.output import print_json, warn
from ci_matrix.cli.options import json_option, project_location, project_options
from ci_matrix.errors import BadFileError, Problem, UsageError
from ci_matrix.report.coverage.diff import compare, unmeasured
from ci_matrix.report.coverage.patch import Patch, patch_in, patch_since
from ci_matrix.report.coverage.reading import read_reports
from ci_matrix.report.coverage.table import ROUNDINGS, Style

FILE = click.Path(path_type=Path)


def percent(text: str) -> Decimal:
    if not re.fullmatch(r"\d+(\.\d+)?%?", text) or Decimal(text.rstrip("%")) > 100:
        raise ValueError(f"{text!r} is no percentage; write one from 0 to 100, such as 92.5")
    return Decimal(text.rstrip("%"))


@click.command("coverage")
@project_options
@click.argument("reports", nargs=-1, required=True, type=FILE, metavar="REPORT...")
@click.option("--base", multiple=True, type=FILE, metavar="REPORT", help="Compare with these.")
@click.option("--changed-since", metavar="REV", help="Also cover the lines added since REV.")
@click.option("--diff", type=FILE, metavar="FILE", help="Also cover the lines that this diff adds.")
@click.option("--fail-under", type=percent, help="Fail if coverage is lower.")
@click.option("--patch-fail-under", type=percent, help="Fail if that of the added lines is lower.")
@click.option("--precision", type=click.IntRange(0, 5), default=2, help="Decimals to show (2).")
@click.option("--round", "rounding", type=click.Choice(list(ROUNDINGS)), default="down")
@json_option
def command(
    reports: tuple[Path, ...],
    base: tuple[Path, ...],
    changed_since: str | None,
    diff: Path | None,
    fail_under: Decimal | None,
    patch_fail_under: Decimal | None,
    precision: int,
    rounding: str,
    as_json: bool,
) -> None:
    """Merge coverage reports, and compare them with a base.

    Reads Cobertura XML, LCOV, and the JSON of coverage.py and gcov. Needs no matrix.

    \b
    Examples:
      ci-matrix coverage gcc.info clang.info --base main.info
      ci-matrix coverage coverage.xml --changed-since main --fail-under 90
    """
    here, _ = project_location()
    # From the repository's top, so that a run in `build/` does not see an empty change.
    root = Path(git.line(here, "rev-parse", "--show-toplevel") or here)
    start = git.line(here, "rev-parse", "--show-prefix")
    patch = _patch(root, changed_since, diff and here / diff, needed=patch_fail_under is not None)
    problems: list[Problem] = []
    head = read_reports((here / path for path in reports), root, problems, start)
    old = read_reports((here / path for path in base), root, problems, start)
    if head is None:
        raise BadFileError(problems)
    result, style = compare(head, old, patch), Style(precision, rounding)
    if as_json:
        print_json(result)
    else:
        click.echo("\n".join(coverage_lines(result, style)))
    warn(unmeasured(head, patch or ()))
    if problems:
        raise BadFileError(problems)
    require(result, fail_under, patch_fail_under)


def _patch(root: Path, since: str | None, diff: Path | None, needed: bool) -> Patch | None:
    if since is not None and diff:
        raise UsageError("--changed-since and --diff both name the change; give one")
    if since is not None:
        return patch_since(root, since)
    if needed and not diff:
        raise UsageError("--patch-fail-under needs a change; add --changed-since or --diff")
    return patch_in(diff) if diff else None
