"""A job's settings: once where all its combinations agree in form, and else as overrides."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, TypeAlias

from ci_matrix.adopt.folding.grid import Grid
from ci_matrix.adopt.folding.templates import grouped, shape, template, when
from ci_matrix.adopt.model import Phrase

Setting: TypeAlias = Phrase | list[Phrase]


def fold_settings(
    grid: Grid, settings: Sequence[Mapping[str, Setting]]
) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    common: dict[str, Any] = {}
    layers: dict[tuple[int, ...], dict[str, Any]] = defaultdict(dict)
    for path in dict.fromkeys(path for one in settings for path in one):
        found = {number: one[path] for number, one in enumerate(settings) if path in one}
        groups = sorted(grouped(found, _shape), key=len, reverse=True)
        if len(found) == grid.size:
            _put(common, path, _value(grid, groups.pop(0)))
        for group in groups:
            _put(layers[tuple(group)], path, _value(grid, group))
    return common, [when(grid, numbers) | layer for numbers, layer in layers.items()]


def _shape(setting: Setting) -> Hashable:
    return tuple(map(shape, setting)) if isinstance(setting, list) else shape(setting)


def _value(grid: Grid, group: Mapping[int, Setting]) -> object:
    lists = {n: one if isinstance(one, list) else [one] for n, one in group.items()}
    first = min(group)
    texts = [template(grid, {n: lists[n][i] for n in lists}) for i in range(len(lists[first]))]
    return texts if isinstance(group[first], list) else texts[0]


def _put(layer: dict[str, Any], path: str, value: object) -> None:
    section, _, key = path.rpartition(".")
    (layer.setdefault(section, {}) if section else layer)[key] = value
