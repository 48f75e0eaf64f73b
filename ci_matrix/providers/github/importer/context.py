"""Works out expressions from what is known of a combination before it runs."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from ci_matrix.adopt.data import Data, Row, scalar, text
from ci_matrix.adopt.model import Hole, Phrase, UntranslatableError, Variable, is_known, spoken
from ci_matrix.matrix.reading.document import Items, Node, Table
from ci_matrix.providers.github.importer import expressions
from ci_matrix.providers.github.importer.expressions import Call, Expression, Literal, Name, path_of
from ci_matrix.providers.github.importer.functions import call, look_up, printed, truthy

_VARIABLES = {
    "github.workspace": "GITHUB_WORKSPACE",
    "github.sha": "CI_MATRIX_SHA",
    "github.ref_name": "GITHUB_REF_NAME",
    "runner.temp": "RUNNER_TEMP",
    "runner.workspace": "RUNNER_WORKSPACE",
}
_STATUS = re.compile(r"\b(always|cancelled|failure|success)\s*\(", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class Context:
    known: Mapping[str, Data] = field(default_factory=dict)  # by lower-case path
    env: Mapping[str, Phrase] = field(default_factory=dict)
    failed: bool = False  # whether an earlier step has

    def knowing(self, more: Row) -> "Context":
        return replace(self, known={**self.known, **more})

    def data(self, node: Node) -> Data:
        """A YAML value. One that is a single expression has that expression's type."""
        if isinstance(node, Table):
            return {str(text(key)): self.data(value) for key, value in node.entries()}
        if isinstance(node, Items):
            return [self.data(item) for item in node]
        if "${{" not in text(node):
            return scalar(text(node))
        match list(expressions.split(text(node).strip())):
            case [Literal() | Name() | Call() as only]:
                return self.value(only)
        return "".join(
            part if isinstance(part, str) else printed(self.value(part))
            for part in expressions.split(text(node))
        )

    def phrase(self, node: Node) -> Phrase:
        parts = expressions.split(text(node))
        return tuple(
            p for one in parts for p in ((one,) if isinstance(one, str) else self._say(one))
        )

    def holds(self, node: Node | None) -> bool:
        """An `if`, which implies success() unless it asks how the job stands."""
        source = "" if node is None else text(node).strip()
        if self.failed and not _STATUS.search(source):
            return False
        parts = list(expressions.split(source if "${{" in source else f"${{{{{source or 1}}}}}"))
        if len(parts) > 1 or isinstance(parts[0], str):
            raise UntranslatableError("this `if` mixes text and expressions, so it always holds")
        return self._is_true(parts[0])

    def _is_true(self, expression: Expression) -> bool:
        """One known side of && or || may decide, even if the other is unknown."""
        match expression:
            case Call("!", (inner,)):
                return not self._is_true(inner)
            case Call("&&" | "||" as operator, (left, right)):
                decisive = operator == "||"
                try:
                    first = self._is_true(left)
                except UntranslatableError:
                    if self._is_true(right) != decisive:
                        raise
                    return decisive
                return decisive if first == decisive else self._is_true(right)
        return truthy(self.value(expression))

    def value(self, expression: Expression) -> Data:
        path = path_of(expression)
        if path.lower() in self.known:
            return self.known[path.lower()]
        if path.startswith("env.") and is_known(phrase := self._say(expression)):
            return spoken(phrase)
        if re.fullmatch(r"steps\.[\w-]+\.outputs\.cache-hit", path):
            return ""  # no cache is restored
        match expression:
            case Literal(value):
                return value
            case Call("[]", (target, key)) if not path or self._knows_part_of(path.lower()):
                return look_up(self.value(target), self.value(key))
            case Call("!", _):
                return self._is_true(expression)
            case Call("&&" | "||" as operator, (left, right)):
                first = self.value(left)
                return first if truthy(first) == (operator == "||") else self.value(right)
            case Call("always" | "cancelled" | "failure" | "success" as status, ()):
                return status in ("always", "failure" if self.failed else "success")
            case Call(function, arguments) if not path:
                return call(function, [self.value(argument) for argument in arguments])
        raise UntranslatableError(f"only GitHub knows {path}")

    def _knows_part_of(self, path: str) -> bool:
        return any(path.startswith(f"{start}.") for start in self.known)

    def _say(self, expression: Expression) -> Phrase:
        path = path_of(expression)
        context, _, name = path.partition(".")
        if context == "env" and name in self.env and is_known(self.env[name]):
            return self.env[name]
        if context in ("env", "secrets"):
            if not (name.isascii() and name.isidentifier()):
                raise UntranslatableError(f"{path} is no variable that a job can have")
            return (Variable(name.upper(), True) if context == "secrets" else Variable(name),)
        if path.lower() == "github.token":
            return (Variable("GITHUB_TOKEN", secret=True),)
        if path.lower() in _VARIABLES:
            return (Variable(_VARIABLES[path.lower()]),)
        return (Hole(printed(self.value(expression)), _hint(expression)),)


def _hint(expression: Expression) -> str:
    """The first value of the matrix that it reads."""
    if (path := path_of(expression)).startswith("matrix."):
        return path.removeprefix("matrix.")
    parts = expression.arguments if isinstance(expression, Call) else ()
    return next(filter(None, map(_hint, parts)), "")
