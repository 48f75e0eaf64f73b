"""Parses GitHub's `${{ }}` expressions. Operators become calls that are named after them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import TypeAlias

from ci_matrix.adopt.data import NUMBER, Data, Number
from ci_matrix.adopt.model import UntranslatableError

MAX_TOKENS = 400  # keeps parsing and evaluation within Python's stack
MAX_DEPTH = 50  # as on GitHub
_TOKEN = re.compile(
    rf"'(?:[^']|'')*+'|(?:{NUMBER})(?!\w)|[A-Za-z_][\w-]*|[=!<>]=|&&|\|\||\S", re.ASCII
)
_EMBEDDED = re.compile(r"\$\{\{((?:'[^']*+'|[^'}]|\}(?!\}))*+)(\}\})?")
_LEVELS = (("||",), ("&&",), ("==", "!="), ("<", "<=", ">", ">="))
_WORDS: dict[str, Data] = {"true": True, "false": False, "null": None}
_NAME = re.compile(r"[A-Za-z_][\w-]*").fullmatch


@dataclass(frozen=True)
class Literal:
    value: Data


@dataclass(frozen=True)
class Name:
    name: str


@dataclass(frozen=True)
class Call:
    function: str  # "[]" looks up a key, and "*" takes every item
    arguments: tuple["Expression", ...]


Expression: TypeAlias = Literal | Name | Call


def split(text: str) -> Iterator[str | Expression]:
    """The text between expressions, and the expressions."""
    position = 0
    for found in _EMBEDDED.finditer(text):
        if not found[2]:
            raise UntranslatableError("an expression lacks its closing braces")
        if found.start() > position:
            yield text[position : found.start()]
        yield parse(found[1])
        position = found.end()
    if position < len(text):
        yield text[position:]


@cache
def parse(source: str) -> Expression:
    return _Parser(source).whole()


def path_of(expression: Expression) -> str:
    """As in `matrix.config.os`, or "" for anything but a plain look-up."""
    match expression:
        case Name(name):
            return name
        case Call("[]", (target, Literal(str(key)))) if start := path_of(target):
            return f"{start}.{key}"
    return ""


class _Parser:
    def __init__(self, source: str) -> None:
        self._error = UntranslatableError(f"cannot read the expression {source.strip()[:80]!r}")
        self._tokens: list[str] = ["", *reversed(_TOKEN.findall(source))]
        self._depth = 0

    def whole(self) -> Expression:
        if len(self._tokens) > MAX_TOKENS:
            raise self._error
        expression = self._binary(0)
        self._expect("")
        return expression

    def _take(self, *wanted: str) -> str:
        return self._tokens.pop() if self._tokens[-1] in wanted else ""

    def _expect(self, wanted: str) -> None:
        if self._tokens.pop() != wanted:
            raise self._error

    def _binary(self, level: int) -> Expression:
        if level == len(_LEVELS):
            return self._unary()
        left = self._binary(level + 1)
        while operator := self._take(*_LEVELS[level]):
            left = Call(operator, (left, self._binary(level + 1)))
        return left

    def _unary(self) -> Expression:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise self._error
        found = Call("!", (self._unary(),)) if self._take("!") else self._look_ups(self._primary())
        self._depth -= 1
        return found

    def _look_ups(self, target: Expression) -> Expression:
        while opener := self._take(".", "["):
            if opener == "[":
                key = self._binary(0)
                self._expect("]")
            elif self._take("*"):
                target = Call("*", (target,))
                continue
            elif _NAME(self._tokens[-1]):
                key = Literal(self._tokens.pop())
            else:
                raise self._error
            target = Call("[]", (target, key))
        return target

    def _primary(self) -> Expression:
        token = self._tokens.pop()
        if token == "(":
            inner = self._binary(0)
            self._expect(")")
            return inner
        if len(token) > 1 and token.startswith("'"):
            return Literal(token[1:-1].replace("''", "'"))
        if re.fullmatch(NUMBER, token):
            return Literal(Number.of(token))
        if not _NAME(token):
            raise self._error
        if not self._take("("):
            return Literal(_WORDS[token]) if token in _WORDS else Name(token.lower())
        arguments: list[Expression] = []
        while not self._take(")"):
            if arguments:
                self._expect(",")
            arguments.append(self._binary(0))
        return Call(token.lower(), tuple(arguments))
