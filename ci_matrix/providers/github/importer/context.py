"""Evaluates `${{ }}` expressions with what is known about a combination before it runs."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from ci_matrix.adopt.model import (
    Substitution,
    TextParts,
    UntranslatableError,
    Variable,
    is_static,
    to_text,
)
from ci_matrix.adopt.nodes import as_text
from ci_matrix.adopt.values import Data, Row, parse_scalar
from ci_matrix.matrix.reading.document import Items, Node, Table
from ci_matrix.providers.github.importer.expressions import (
    Call,
    Expression,
    Literal,
    Name,
    path_of,
    split_text,
)
from ci_matrix.providers.github.importer.functions import call, look_up, to_string, truthy

# Values that are known only at run time, and the variables from which a script can read them.
_VARIABLES = {
    "github.workspace": "GITHUB_WORKSPACE",
    "github.sha": "CI_MATRIX_SHA",
    "github.ref_name": "GITHUB_REF_NAME",
    "runner.temp": "RUNNER_TEMP",
    "runner.workspace": "RUNNER_WORKSPACE",
}
_STATUS_FUNCTION = re.compile(r"\b(always|cancelled|failure|success)\s*\(", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class Context:
    """The values that expressions can read. Reading any other raises UntranslatableError."""

    known: Mapping[str, Data] = field(default_factory=dict)  # by dotted path, in lower case
    env: Mapping[str, TextParts] = field(default_factory=dict)
    failed: bool = False  # whether an earlier step has failed

    def with_known(self, more: Row) -> "Context":
        return replace(self, known={**self.known, **more})

    def data(self, node: Node) -> Data:
        """Evaluates a YAML value. Text that is a single expression has that expression's type."""
        if isinstance(node, Table):
            return {str(as_text(key)): self.data(value) for key, value in node.entries()}
        if isinstance(node, Items):
            return [self.data(item) for item in node]
        text = as_text(node)
        if "${{" not in text:
            return parse_scalar(text)
        match list(split_text(text.strip())):
            case [Literal() | Name() | Call() as only]:
                return self._evaluate(only)
        return "".join(
            piece if isinstance(piece, str) else to_string(self._evaluate(piece))
            for piece in split_text(text)
        )

    def interpolate(self, node: Node) -> TextParts:
        """Evaluates text. Unlike `data`, it turns values known only at run time into variables."""
        parts: TextParts = ()
        for piece in split_text(as_text(node)):
            if isinstance(piece, str):
                parts += (piece,)
            else:
                parts += self._substitute(piece)
        return parts

    def is_true(self, condition: Node | None) -> bool:
        """Evaluates an `if`. Unless it calls a status function, GitHub adds `success() &&`."""
        text = "" if condition is None else as_text(condition).strip()
        if self.failed and not _STATUS_FUNCTION.search(text):
            return False
        if "${{" not in text:
            text = "${{" + (text or "true") + "}}"
        first, *rest = split_text(text)
        if rest or isinstance(first, str):
            raise UntranslatableError("this `if` mixes text and expressions, so it always holds")
        return self._is_truthy(first)

    def _is_truthy(self, expression: Expression) -> bool:
        """One known side of && or || can decide the result, even if the other is unknown."""
        match expression:
            case Call("!", (inner,)):
                return not self._is_truthy(inner)
            case Call("&&" | "||" as operator, (left, right)):
                deciding = operator == "||"  # the value that makes the other side irrelevant
                try:
                    if self._is_truthy(left) == deciding:
                        return deciding
                except UntranslatableError:
                    if self._is_truthy(right) != deciding:
                        raise
                    return deciding
                return self._is_truthy(right)
        return truthy(self._evaluate(expression))

    def _evaluate(self, expression: Expression) -> Data:
        path = path_of(expression)
        if path.lower() in self.known:
            return self.known[path.lower()]
        if path.startswith("env."):
            parts = self._substitute(expression)
            if is_static(parts):
                return to_text(parts)
        if re.fullmatch(r"steps\.[\w-]+\.outputs\.cache-hit", path):
            return ""  # cache actions are left out, so there is never a hit
        match expression:
            case Literal(value):
                return value
            case Call("[]", (target, key)) if not path or self._knows_parent_of(path.lower()):
                return look_up(self._evaluate(target), self._evaluate(key))
            case Call("!", _):
                return self._is_truthy(expression)
            case Call("&&" | "||" as operator, (left, right)):
                first = self._evaluate(left)
                if truthy(first) == (operator == "||"):
                    return first
                return self._evaluate(right)
            case Call("always" | "cancelled" | "failure" | "success" as status, ()):
                return status in ("always", "failure" if self.failed else "success")
            case Call(function, arguments) if not path:
                return call(function, [self._evaluate(argument) for argument in arguments])
        raise UntranslatableError(f"only GitHub knows {path}")

    def _knows_parent_of(self, path: str) -> bool:
        return any(path.startswith(f"{parent}.") for parent in self.known)

    def _substitute(self, expression: Expression) -> TextParts:
        path = path_of(expression)
        root, _, name = path.partition(".")
        if root == "env" and name in self.env and is_static(self.env[name]):
            return self.env[name]
        if root in ("env", "secrets") and not (name.isascii() and name.isidentifier()):
            raise UntranslatableError(f"{path} is no variable that a job can have")
        if root == "env":
            return (Variable(name),)
        if root == "secrets":
            return (Variable(name.upper(), secret=True),)  # GitHub stores the names in upper case
        if path.lower() == "github.token":
            return (Variable("GITHUB_TOKEN", secret=True),)
        if path.lower() in _VARIABLES:
            return (Variable(_VARIABLES[path.lower()]),)
        return (Substitution(to_string(self._evaluate(expression)), _matrix_key(expression)),)


def _matrix_key(expression: Expression) -> str:
    """The first key of the matrix that the expression reads, or ""."""
    path = path_of(expression)
    if path.startswith("matrix."):
        return path.removeprefix("matrix.")
    if isinstance(expression, Call):
        return next(filter(None, map(_matrix_key, expression.arguments)), "")
    return ""
