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
    sentence = patch_sentence(diff, style)
    if sentence:
        yield f"\n{sentence}"
    rows = list(file_rows(diff, style))
    if rows:
        yield ""
        width = max(len(figures) for _, figures, _ in rows)
        for name, figures, uncovered in rows:
            line = f"{figures:>{width}}  {name}"
            if uncovered:
                line += f"  missing {uncovered}"
            yield line


def require(diff: CoverageDiff, minimum: Decimal | None, patch_minimum: Decimal | None) -> None:
    """Raises CheckFailedError if coverage is under either minimum."""
    failures = []
    if minimum is not None and not diff.head.reaches(minimum):
        failures.append(_shortfall("coverage", diff.head, minimum))
    patch = diff.patch
    if patch_minimum is not None and patch and patch.lines and not patch.reaches(patch_minimum):
        failures.append(_shortfall("patch coverage", patch, patch_minimum))
    if failures:
        raise CheckFailedError("\n".join(failures))


def _shortfall(what: str, totals: Totals, minimum: Decimal) -> str:
    if not totals.lines:
        return f"the reports list no line, so {what} does not reach {minimum}%"
    return (
        f"{what} is under {minimum}%: {totals.hits:,} of {totals.lines:,} lines, {totals.coverage}%"
    )
