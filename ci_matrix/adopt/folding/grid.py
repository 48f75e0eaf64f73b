"""A job's combinations as our axes, facts, `exclude` and `include`."""

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence

from ci_matrix.adopt.data import Data, Row, identity, leaves, spell
from ci_matrix.adopt.folding import selectors
from ci_matrix.adopt.model import SourceJob
from ci_matrix.adopt.naming import identifier, slug, unused


class Facts(dict[str, dict[str, dict[str, str]]]):
    """The file's `values`, which all of its matrices share."""

    def add(self, axis: str, wanted: str, by_value: dict[str, str]) -> str:
        """The fact's name: another than that wanted, if that means something else already."""
        known = self.setdefault(axis, {})
        taken = {
            name
            for value, text in by_value.items()
            for name, other in known.get(value, {}).items()
            if other != text
        }
        name = unused(identifier(wanted), taken, "_")
        for value, text in by_value.items():
            known.setdefault(value, {})[name] = text
        return name


class Grid:
    """Their axes stay axes. Any other key is a fact if one axis decides it, and else an axis."""

    def __init__(self, job: SourceJob, facts: Facts) -> None:
        self._facts = facts
        self._product: dict[str, list[str]] = {}
        self.axes: dict[str, list[str]] = {}  # the value in each combination
        self._terms: dict[str, tuple[str, Sequence[str]]] = {}  # by their path: Jinja, and values
        rows = [combination.values for combination in job.combinations]
        self.size = len(rows)
        for key, values in job.product.items():
            texts = _texts([*values, *(row.get(key) for row in rows)])
            axis = self._add_axis(key, texts[len(values) :])
            self._product[axis] = list(dict.fromkeys(texts[: len(values)]))
        self.written = list(self.axes)
        flat = [dict(leaves(row)) for row in rows]
        for path in dict.fromkeys(path for row in flat for path in row):
            if path not in job.product:
                self._add_other(path, [row.get(path, "") for row in flat], job)
        self.points = [{a: self.axes[a][n] for a in self.axes} for n in range(self.size)]

    def _add_axis(self, path: str, column: list[str]) -> str:
        axis = unused(identifier(path), self.axes, "_")
        self.axes[axis] = column
        self._terms[path.lower()] = axis, column
        return axis

    def _add_other(self, path: str, column: list[str], job: SourceJob) -> None:
        key, _, field = path.partition(".")
        texts = dict(enumerate(column))
        owner = self.named(key)[0] if key in job.product else ""
        if owner and self.decider(texts, [owner]):
            term = self.fact(owner, field, texts)
        elif len(set(column)) > 1 and (axis := self.decider(texts, self.written)):
            term = self.fact(axis, path, texts)
        else:
            term = self._add_axis(path, column)
        self._terms[path.lower()] = term, column

    def decider(self, texts: Mapping[int, str], axes: Sequence[str]) -> str | None:
        """The shortest axis whose value tells the text of each of these combinations."""
        sizes = {axis: len({self.axes[axis][n] for n in texts}) for axis in axes}
        found = (a for a in axes if len({(self.axes[a][n], texts[n]) for n in texts}) == sizes[a])
        return min(found, key=sizes.__getitem__, default=None)

    def fact(self, axis: str, name: str, texts: Mapping[int, str]) -> str:
        by_value = {self.axes[axis][number]: text for number, text in texts.items()}
        return f"{axis}.{self._facts.add(axis, name, by_value)}"

    def named(self, path: str) -> tuple[str, Sequence[str]]:
        """Jinja for one of their keys, or "", and its value in each combination."""
        return self._terms.get(path.lower(), ("", ()))

    def term(self, texts: Mapping[int, str], hint: str) -> str:
        """Jinja that gives these texts in these combinations, or "" if no name does."""
        others = self._terms.values() if len(set(texts.values())) > 1 else ()
        for term, column in (self.named(hint), *others):
            if term and all(column[number] == text for number, text in texts.items()):
                return term
        return ""

    def affixed(self, texts: Mapping[int, str]) -> str:
        """The same, for texts that are a name's value with something before or after it."""
        first = min(texts)
        for term, column in self._terms.values():
            before, _, after = texts[first].partition(column[first] or "\0")
            if all(before + column[number] + after == text for number, text in texts.items()):
                return " ~ ".join(
                    filter(None, [before and repr(before), term, after and repr(after)])
                )
        return ""

    def structure(self) -> dict[str, object]:
        """The matrix's `axes`, `exclude` and `include`."""
        inside = [p for p in self.points if all(p[a] in v for a, v in self._product.items())]
        if not self.axes:
            return {}
        if not (self._product and inside):
            blank = {axis for axis, value in self.points[0].items() if not value}
            rest = [{a: v for a, v in p.items() if v or a not in blank} for p in self.points[1:]]
            return {"include": [self.points[0], *rest]}
        usual = {
            axis: Counter(point[axis] for point in inside).most_common(1)[0][0]
            for axis in self.axes
            if axis not in self._product
        }
        axes = self._product | {axis: [value] for axis, value in usual.items()}
        wanted = {tuple(point.values()) for point in self.points}
        product = {
            row: dict(zip(axes, row, strict=True)) for row in itertools.product(*axes.values())
        }
        kept = [point for row, point in product.items() if row in wanted]
        dropped = [point for row, point in product.items() if row not in wanted]
        include = [
            {axis: value for axis, value in point.items() if usual.get(axis) != value}
            for point in self.points
            if tuple(point.values()) not in product
        ]
        exclude = list(map(selectors.selector, selectors.cover(dropped, kept))) if dropped else []
        parts = {"axes": axes, "exclude": exclude, "include": include}
        return {key: part for key, part in parts.items() if part}


def _texts(values: list[Data]) -> list[str]:
    """Text is itself. A mapping gets a label that no other value of the axis has."""
    taken = {spell(value).lower() for value in values if not isinstance(value, dict)}
    mappings = [value for value in values if isinstance(value, dict)]
    labels: dict[object, str] = {}
    for mapping in mappings:
        if identity(mapping) not in labels:
            labels[identity(mapping)] = label = unused(_label(mapping, mappings), taken)
            taken.add(label.lower())
    return [labels[identity(v)] if isinstance(v, dict) else spell(v) for v in values]


def _label(mapping: Row, all_mappings: list[Row]) -> str:
    """Its name; else a field that tells the mappings apart; else its first fields."""
    count = len(set(map(identity, all_mappings)))
    for key in ("name", *mapping):
        if mapping.get(key) and len({spell(other.get(key)) for other in all_mappings}) == count:
            return slug(spell(mapping[key]))[:60] or "other"
    return slug(spell(list(mapping.values())[:3]))[:60] or "other"
