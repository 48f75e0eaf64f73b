"""Coverage, for a terminal."""

from collections.abc import Iterator
from decimal import Decimal

from ci_matrix.cli.display.output import paint
from ci_matrix.errors import CheckFailedError
from ci_matrix.report.coverage.diff import CoverageDiff, Totals
from ci_matrix.report.coverage.table import Style, file_rows, patch_sentence, table

_COLOURS = {"+": "green", "-": "red"}


def coverage_lines(diff: CoverageDiff, style: Style) -> Iterator[str]:
    for line in table(diff, style):
        yield paint(line, _COLOURS[line[0]]) if line[0] in _COLOURS else line
    if sentence := patch_sentence(diff, style):
        yield f"\n{sentence}"
    if rows := list(file_rows(diff, style)):
        yield ""
        width = max(len(figures) for _, figures, _ in rows)
        for name, figures, uncovered in rows:
            yield f"{figures:>{width}}  {name}" + (f"  missing {uncovered}" if uncovered else "")


def require(diff: CoverageDiff, least: Decimal | None, least_of_patch: Decimal | None) -> None:
    failures = []
    if least is not None and not diff.head.reaches(least):
        failures.append(_shortfall("coverage", diff.head, least))
    patch = diff.patch
    if least_of_patch is not None and patch and patch.lines and not patch.reaches(least_of_patch):
        failures.append(_shortfall("patch coverage", patch, least_of_patch))
    if failures:
        raise CheckFailedError("\n".join(failures))


def _shortfall(what: str, totals: Totals, least: Decimal) -> str:
    if not totals.lines:
        return f"the reports list no line, so {what} does not reach {least}%"
    return (
        f"{what} is under {least}%: {totals.hits:,} of {totals.lines:,} lines, {totals.coverage}%"
    )
