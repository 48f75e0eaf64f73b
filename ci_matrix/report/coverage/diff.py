"""Coverage totals, and their change from a base. A partly covered line counts as not covered."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from decimal import Decimal
from pathlib import PurePosixPath

from msgspec import Struct
from msgspec.structs import force_setattr

from ci_matrix.errors import abridge
from ci_matrix.report.coverage.lines import Coverage, Line, LineState
from ci_matrix.report.coverage.patch import Patch
from ci_matrix.text import safe_line


class Totals(Struct, frozen=True, kw_only=True):
    coverage: float | None  # a percentage, to five decimals; None with no lines
    files: int
    lines: int
    branches: int  # lines that have any
    hits: int
    misses: int
    partials: int

    def reaches(self, percent: Decimal) -> bool:
        return self.lines > 0 and 100 * self.hits >= percent * self.lines


class Figures(Struct, frozen=True, kw_only=True):
    """Totals for the change under test, for its base, and for the lines that it adds."""

    head: Totals
    base: Totals | None  # None if unknown
    patch: Totals | None
    change: float | None = None  # follows from `head` and `base`

    def __post_init__(self) -> None:
        if self.base and self.base.coverage is not None and self.head.coverage is not None:
            force_setattr(self, "change", round(self.head.coverage - self.base.coverage, 5))


class FileFigures(Figures, frozen=True, kw_only=True):
    name: str
    uncovered: tuple[int, ...]  # added lines that are not fully covered


class CoverageDiff(Figures, frozen=True, kw_only=True):
    """The figures of the whole project, and of each file."""

    files: tuple[FileFigures, ...]
    base_name: str = "base"
    head_name: str = "head"


def compare(head: Coverage, base: Coverage | None, patch: Patch | None) -> CoverageDiff:
    added = {}
    if patch is not None:
        for name, lines in head.items():
            numbers = patch.get(name, ())
            added[name] = {number: line for number, line in lines.items() if number in numbers}
    files = (
        FileFigures(
            name=safe_line(name),
            head=_totals([lines]),
            base=_file_totals(base or {}, name),
            patch=_file_totals(added, name),
            uncovered=_uncovered(added.get(name, {})),
        )
        for name, lines in head.items()
    )
    return CoverageDiff(
        head=_totals(head.values()),
        base=None if base is None else _totals(base.values()),
        patch=None if patch is None else _totals(added.values()),
        files=tuple(files),
    )


def unmeasured(head: Coverage, patch: Iterable[str]) -> Iterator[str]:
    """Warns of changed files that no report lists, though one lists others of their kind."""
    kinds = {PurePosixPath(name).suffix for name in head}
    absent = [name for name in patch if name not in head and PurePosixPath(name).suffix in kinds]
    if absent:
        yield safe_line(f"changed, but in no coverage report: {abridge(absent)}")


def _file_totals(coverage: Coverage, name: str) -> Totals | None:
    if name not in coverage:
        return None
    return _totals([coverage[name]])


def _uncovered(lines: Mapping[int, Line]) -> tuple[int, ...]:
    return tuple(sorted(number for number in lines if lines[number].state is not LineState.HIT))


def _totals(files: Collection[Mapping[int, Line]]) -> Totals:
    states = Counter(line.state for lines in files for line in lines.values())
    hits, count = states[LineState.HIT], states.total()
    return Totals(
        coverage=float(round(Decimal(100 * hits) / count, 5)) if count else None,
        files=sum(map(bool, files)),
        lines=count,
        branches=sum(line.branched for lines in files for line in lines.values()),
        hits=hits,
        misses=states[LineState.MISS],
        partials=states[LineState.PARTIAL],
    )
