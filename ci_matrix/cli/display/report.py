"""A report, for a terminal."""

from collections.abc import Iterator, Sequence

from ci_matrix.cli.display.coverage import coverage_lines
from ci_matrix.cli.display.output import paint
from ci_matrix.errors import abridge, count_of
from ci_matrix.report.coverage.table import Style
from ci_matrix.report.formats import wording
from ci_matrix.report.model import Group, Outcome, Report, Row

SHORT_GROUPS = 3
_COLOURS = {Outcome.PASSED: "green", Outcome.FAILED: "red", Outcome.INCOMPLETE: "yellow"}


def full_form(report: Report) -> str:
    blocks = [[_headline(report), wording.origin(report), f"Jobs: {wording.tally(report)}."]]
    blocks += [list(_group(group, report, short=False)) for group in report.groups]
    blocks += [[title, *_jobs(rows)] for title, rows in wording.asides(report).items()]
    if report.coverage:
        blocks.append(list(coverage_lines(report.coverage, Style())))
    return "\n\n".join(map("\n".join, blocks)) + "\n"


def short_form(report: Report) -> str:
    """The end of a failed run."""
    blocks = [list(_group(group, report, short=True)) for group in report.groups[:SHORT_GROUPS]]
    rest = len(report.groups) - SHORT_GROUPS
    more = f"{count_of(rest, 'more cause')} and the details" if rest > 0 else "the details"
    blocks.append([_headline(report), f"For {more}: ci-matrix report"])
    return "\n\n".join(map("\n".join, blocks))


def _headline(report: Report) -> str:
    return paint(report.headline, _COLOURS[report.outcome])


def _group(group: Group, report: Report, short: bool) -> Iterator[str]:
    rows = report.rows(group)
    step = f" in step {group.step!r}" if group.step else ""
    yield paint(wording.title(group), "red" if group.verdict.pressing else "yellow") + step
    for line in wording.excerpt(group.cause):
        yield f"  {paint(line, 'red') if line.startswith('>') else line}"
    yield f"  {wording.blame(group, report)}"
    yield from _jobs(rows, most=3 if short else None)
    if tests := dict.fromkeys(test for row in rows for test in row.failed_tests):
        yield f"  Failed tests: {abridge(tests, 3 if short else 20)}"
    yield f"  Log: {rows[0].url or rows[0].log}"
    if rows[0].reproduce:
        yield f"  Reproduce: {rows[0].reproduce}"


def _jobs(rows: Sequence[Row], most: int | None = None) -> Iterator[str]:
    for (word, reason), alike in wording.grounds(rows).items():
        yield f"  {word.capitalize()}: {reason}".removesuffix(": ")
        yield from (f"    - {row.name}" for row in alike[:most])
        if most and len(alike) > most:
            yield f"    - and {len(alike) - most:,} more"
