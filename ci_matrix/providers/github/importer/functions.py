"""GitHub's operators and functions, with its loose comparisons."""

import json
import math
import operator
import re

from ci_matrix.adopt.data import NUMBER, Data, Number, spell
from ci_matrix.adopt.model import UntranslatableError

_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_MAX_TEXT = 100_000


class _Every(list[Data]):
    """What `.*` gives: a look-up in it is made in each item."""


def truthy(value: Data) -> bool:
    return isinstance(value, list | dict) or bool(value)


def equal(left: Data, right: Data) -> bool:
    if isinstance(left, str) and isinstance(right, str):
        return left.lower() == right.lower()
    return left is right or _number(left) == _number(right)


def look_up(target: Data, key: Data) -> Data:
    if isinstance(target, _Every):
        return _Every(found for item in target if (found := look_up(item, key)) is not None)
    if isinstance(target, dict):
        return next((v for k, v in target.items() if k.lower() == spell(key).lower()), None)
    if isinstance(target, list) and 0 <= _number(key) < len(target):
        return target[int(_number(key))]
    return None


def printed(value: Data) -> str:
    if isinstance(value, list | dict):
        raise UntranslatableError("a list or a mapping is used as text")
    return spell(value)


def call(function: str, arguments: list[Data]) -> Data:
    match function, arguments:
        case "*", [target] if not isinstance(target, _Every):
            every = target.values() if isinstance(target, dict) else target
            return _Every(() if isinstance(every, str | bool | Number | None) else every)
        case "==" | "!=", [left, right]:
            return equal(left, right) == (function == "==")
        case _, [str(left), str(right)] if function in _ORDERS:
            return bool(_ORDERS[function](left.lower(), right.lower()))
        case _, [left, right] if function in _ORDERS:
            return bool(_ORDERS[function](_number(left), _number(right)))
        case "contains", [list(values), item]:
            return any(equal(value, item) for value in values)
        case "contains", [whole, part]:
            return printed(part).lower() in printed(whole).lower()
        case "startswith", [whole, part]:
            return printed(whole).lower().startswith(printed(part).lower())
        case "endswith", [whole, part]:
            return printed(whole).lower().endswith(printed(part).lower())
        case "join", [joined, *joint] if len(joint) < 2:
            parts = joined if isinstance(joined, list) else [joined]
            return (printed(joint[0]) if joint else ",").join(map(printed, parts))
        case "format", [pattern, *fillers]:
            return _format(printed(pattern), fillers)
        case "fromjson", [source]:
            return _from_json(printed(source))
        case "tojson", [value]:
            return json.dumps(_plain(value), indent=2, ensure_ascii=False)
    raise UntranslatableError(f"{function}() has no counterpart")


def _number(value: Data) -> float:
    if isinstance(value, str):
        text = value.strip() or "0"
        return Number.of(text) if re.fullmatch(NUMBER, text) else math.nan
    return math.nan if isinstance(value, list | dict) else float(value or 0)


def _format(pattern: str, fillers: list[Data]) -> str:
    def fill(found: re.Match[str]) -> str:
        if found[1] and int(found[1]) >= len(fillers):
            raise UntranslatableError(f"format() is given nothing for {found[0]}")
        return printed(fillers[int(found[1])]) if found[1] else found[0][0]

    if pattern.count("{") * len(spell(fillers)) > _MAX_TEXT:
        raise UntranslatableError("format() makes too much text")
    return re.sub(r"\{\{|\}\}|\{([0-9]{1,3})\}", fill, pattern)


def _from_json(source: str) -> Data:
    def refuse(word: str) -> None:
        raise ValueError(word)

    try:
        if re.search(r"\\u(0000|[dD][89a-fA-F])", source):  # which a YAML file cannot hold
            refuse(source)
        value: Data = json.loads(
            source, parse_int=Number.of, parse_float=Number.of, parse_constant=refuse
        )
        _plain(value)  # too deep for this is too deep for the rest
    except (ValueError, RecursionError):
        raise UntranslatableError(f"fromJSON() cannot read {source[:40]!r}") from None
    return value


def _plain(value: Data) -> object:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return int(value) if isinstance(value, Number) and value.is_integer() else value
