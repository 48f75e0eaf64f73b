"""Short selectors that hold for some combinations, and for no others."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

from ci_matrix.matrix.patterns import is_glob

Point: TypeAlias = Mapping[str, str]
Box: TypeAlias = dict[str, list[str]]  # each of these axes has one of these values


def cover(inside: Sequence[Point], outside: Sequence[Point]) -> list[Box]:
    """Boxes that hold every point inside and none outside. Greedy, so not always the fewest."""

    def is_clean(box: Box) -> bool:
        return not any(_holds(box, point) for point in outside)

    for axis in inside[0]:
        if is_clean(box := {axis: list(dict.fromkeys(point[axis] for point in inside))}):
            return [box]
    boxes, left = [], list(inside)
    while left:
        box = {axis: [value] for axis, value in left[0].items()}
        for axis in reversed(list(box)):
            if is_clean(wider := {other: box[other] for other in box if other != axis}):
                box = wider
        for axis in box:
            for value in dict.fromkeys(point[axis] for point in left):
                tried = box | {axis: [value]}
                gains = value not in box[axis] and any(_holds(tried, point) for point in left)
                if gains and is_clean(tried):
                    box[axis].append(value)
        boxes.append(box)
        left = [point for point in left if not _holds(box, point)]
    return boxes


def _holds(box: Box, point: Point) -> bool:
    return all(point[axis] in values for axis, values in box.items())


def selector(box: Box) -> object:
    """A mapping, unless a value would be read as a glob."""
    if any(is_glob(value) for values in box.values() for value in values):
        return _terms(box)
    return {axis: values if values[1:] else values[0] for axis, values in box.items()}


def when(inside: Sequence[Point], outside: Sequence[Point]) -> object:
    boxes, test = cover(inside, outside), condition(inside, outside)
    return selector(boxes[0]) if len(boxes) == 1 and test == _terms(boxes[0]) else test


def condition(inside: Sequence[Point], outside: Sequence[Point]) -> str:
    """A Jinja expression."""
    direct = " or ".join(map(_terms, cover(inside, outside)))
    others = cover(outside, inside)
    if len(others) == len(others[0]) == 1:
        negated = _terms(others[0], negated=True)
    else:
        negated = f"not ({' or '.join(map(_terms, others))})"
    return negated if len(negated) + 8 < len(direct) else direct


def _terms(box: Box, negated: bool = False) -> str:
    one, several = ("!=", "not in") if negated else ("==", "in")
    return " and ".join(
        f"{axis} {several} {values!r}" if values[1:] else f"{axis} {one} {values[0]!r}"
        for axis, values in box.items()
    )
