"""One template for the texts that a setting has in several combinations."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from itertools import groupby
from typing import TypeVar

from ci_matrix.adopt.folding import selectors
from ci_matrix.adopt.folding.grid import Grid
from ci_matrix.adopt.model import Hole, Phrase, spoken
from ci_matrix.matrix.reading.value import Value

T = TypeVar("T")
_MAX_CONDITIONAL = 60  # characters; past it, a fact reads better
_MAX_CHAIN = 20  # Jinja compiles each `else` one level deeper
_JINJA = re.compile(r"[${]*\{[{%][${%]*|[${]+\Z")


def shape(phrase: Phrase) -> tuple[str | None, ...]:
    """Equal for phrases that differ only in their holes."""
    return tuple(None if isinstance(part, Hole) else spoken((part,)) for part in phrase)


def grouped(found: Mapping[int, T], key: Callable[[T], Hashable]) -> list[dict[int, T]]:
    groups: dict[Hashable, dict[int, T]] = defaultdict(dict)
    for number, item in found.items():
        groups[key(item)][number] = item
    return list(groups.values())


def when(grid: Grid, numbers: Iterable[int]) -> dict[str, object]:
    """The `when` that picks these combinations, if they are not all."""
    chosen = set(numbers)
    inside = [point for number, point in enumerate(grid.points) if number in chosen]
    outside = [point for number, point in enumerate(grid.points) if number not in chosen]
    return {"when": selectors.when(inside, outside)} if outside else {}


def template(grid: Grid, phrases: Mapping[int, Phrase]) -> str:
    """The phrases, by combination, all have one shape."""
    pieces: list[tuple[bool, str]] = []
    for index, part in enumerate(next(iter(phrases.values()))):
        term = ""
        if isinstance(part, Hole):
            texts = {n: spoken(phrase[index : index + 1]) for n, phrase in phrases.items()}
            term = grid.term(texts, part.hint) or _worked_out(grid, texts, part.hint)
        pieces.append((True, f"{{{{ {term} }}}}") if term else (False, spoken((part,))))
    runs = [(jinja, "".join(p[1] for p in run)) for jinja, run in groupby(pieces, lambda p: p[0])]
    # The space keeps a last brace from looking as if a template followed it.
    padded = [*runs[:-1], (runs[-1][0], runs[-1][1] + " ")] if runs else []
    return "".join(text if jinja else _literal(text) for jinja, text in padded)[:-1]


def _literal(text: str) -> str:
    return _JINJA.sub(r"{% raw %}\g<0>{% endraw %}", text)


def _worked_out(grid: Grid, texts: Mapping[int, str], hint: str) -> str:
    """Jinja for texts that no name gives; "" if they are the same everywhere."""
    groups = sorted(grouped(texts, str), key=len)
    if not groups[1:]:
        return ""
    if built := _with_default(grid, texts, hint) or grid.affixed(texts):
        return built
    chain = _conditional(grid, groups)
    axis = grid.decider(texts, list(grid.axes))
    if axis and len(chain) > _MAX_CONDITIONAL:
        return grid.fact(axis, hint.rpartition(".")[2] or "text", texts)
    return chain


def _with_default(grid: Grid, texts: Mapping[int, str], hint: str) -> str:
    """For a value that only some combinations have, as in `os or 'ubuntu'`."""
    term, column = grid.named(hint)
    rest = {number: text for number, text in texts.items() if not (term and Value(column[number]))}
    if 0 < len(rest) < len(texts) and all(column[n] == texts[n] for n in texts.keys() - rest):
        other = grid.term(rest, "") or _worked_out(grid, rest, "") or repr(rest[min(rest)])
        return f"{term} or ({other})" if " if " in other else f"{term} or {other}"
    return ""


def _conditional(grid: Grid, groups: list[dict[int, str]]) -> str:
    choices = []
    for index, group in enumerate(groups[:-1]):
        rest = [grid.points[number] for other in groups[index + 1 :] for number in other]
        test = selectors.condition([grid.points[number] for number in group], rest)
        choices.append(f"{group[min(group)]!r} if {test} else ")
    usual = repr(groups[-1][min(groups[-1])])
    if len(choices) > _MAX_CHAIN:
        return f"[{'none, '.join(choices)}none, {usual}] | reject('none') | first"
    return "".join(choices) + usual
