"""A job's combinations, by GitHub's rules for `include` and `exclude`."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field

from ci_matrix.adopt.data import (
    MAX_COMBINATIONS,
    Data,
    Number,
    Row,
    Values,
    identity,
    mistake,
    spell,
    table,
)
from ci_matrix.adopt.model import UntranslatableError
from ci_matrix.errors import suggest
from ci_matrix.matrix.reading.document import Node, Table, Text
from ci_matrix.providers.github.importer.context import Context
from ci_matrix.providers.github.importer.functions import equal, look_up


@dataclass(kw_only=True)
class Strategy:
    product: dict[str, Values] = field(default_factory=dict)
    rows: list[Row] = field(default_factory=lambda: [{}])
    remarks: list[str] = field(default_factory=list)
    unknown: str = ""  # why the rows are not all there is


def read_strategy(node: Node | None) -> Strategy:
    if isinstance(node, Text) and "${{" in node:
        return Strategy(unknown="the strategy is computed; write its matrix out")
    keys = table(node)
    strategy = _read_matrix(keys["matrix"]) if "matrix" in keys else Strategy()
    for key, value in keys.items():
        if key != "matrix" and (key, value) != ("fail-fast", "false"):
            strategy.remarks.append(f"the strategy's `{key}` is left out")
    return strategy


def _read_matrix(node: Node) -> Strategy:
    written: Row = {}
    unknown = ""
    for key, part in node.items() if isinstance(node, Table) else [(None, node)]:
        try:
            value = Context().data(part)
        except UntranslatableError as error:
            unknown = f"the matrix is computed at run time ({error}); write its values out"
            continue
        if key is not None:
            written[str(key)] = value
        elif isinstance(value, dict):
            written = value
        else:
            table(node)
    include, exclude = (_entries(written.pop(key, None), node) for key in ("include", "exclude"))
    product = {key: _values(key, values, node) for key, values in written.items()}
    if math.prod(map(len, product.values())) + len(include) > MAX_COMBINATIONS:
        raise mistake(node, f"this matrix has over {MAX_COMBINATIONS:,} combinations; narrow it")
    if unknown:
        include = exclude = []
    rows = _expand(product, *_respelled(product, exclude, include), node)
    distinct = list({identity(row): row for row in rows}.values())
    remarks = list(_rounded([*product.values(), *include]))
    if len(distinct) < len(rows):
        remarks.append("some combinations were there twice, and now run once")
    if product and not rows:
        return Strategy(unknown="`exclude` leaves no combination")
    return Strategy(product=product, rows=distinct or [{}], remarks=remarks, unknown=unknown)


def _entries(value: Data, node: Node) -> list[Row]:
    entries = value if isinstance(value, list) else [] if value is None else [value]
    if not all(isinstance(entry, dict) for entry in entries):
        raise mistake(node, "`include` and `exclude` hold mappings; correct it and import again")
    return [entry for entry in entries if isinstance(entry, dict) and entry]


def _values(key: str, values: Data, node: Node) -> Values:
    if not (isinstance(values, list) and values):
        raise mistake(node, f"GitHub wants a list of values for {key!r}; write one")
    return values


def _respelled(
    product: dict[str, Values], exclude: list[Row], include: list[Row]
) -> tuple[list[Row], list[Row]]:
    """GitHub ignores the case of keys."""
    keys = [*(key for row in reversed(include) for key in row), *product]
    spelling = {key.lower(): key for key in keys}

    def respell(rows: list[Row]) -> list[Row]:
        return [{spelling.get(k.lower(), k): value for k, value in row.items()} for row in rows]

    return respell(exclude), respell(include)


def _expand(
    product: dict[str, Values], exclude: list[Row], include: list[Row], node: Node
) -> list[Row]:
    def matching(entry: Row) -> list[Row]:
        wanted = {key: _named(entry[key], product[key]) for key in entry if key in product}
        return [row for row in rows if all(id(row[key]) in ids for key, ids in wanted.items())]

    every = itertools.product(*product.values()) if product else ()
    rows = [dict(zip(product, values, strict=True)) for values in every]
    for entry in exclude:
        for key in (key for key in entry if key not in product):
            raise mistake(node, f"`exclude` names {key!r}, which is no axis{suggest(key, product)}")
        dropped = set(map(id, matching(entry)))
        rows = [row for row in rows if id(row) not in dropped]
    added = []
    for entry in include:
        found = matching(entry)
        for row in found:
            row |= {key: value for key, value in entry.items() if key not in product}
        added += [] if found else [entry]
    return rows + added


def _named(wanted: Data, values: Values) -> set[int]:
    """The values that it means. Its spelling goes first, so that 3.10 is not 3.1."""
    scalars: Values = [value for value in values if not isinstance(value, list | dict)]
    alike = [v for v in scalars if spell(v) == spell(wanted) and _fits(v, wanted)]
    return set(map(id, alike or [value for value in values if _fits(value, wanted)]))


def _fits(value: Data, wanted: Data) -> bool:
    """A mapping or a list need only agree as far as it goes."""
    if isinstance(wanted, dict):
        return all(_fits(look_up(value, key), item) for key, item in wanted.items())
    if isinstance(wanted, list):
        return all(_fits(look_up(value, str(index)), item) for index, item in enumerate(wanted))
    return equal(value, wanted)


def _rounded(value: Data) -> Iterator[str]:
    if isinstance(value, list | dict):
        for item in value if isinstance(value, list) else value.values():
            yield from _rounded(item)
    elif isinstance(value, Number) and "." in value.text and value.text.endswith("0"):
        yield f"GitHub read the unquoted {value.text} as {value:g}, but here it stays {value.text}"
