"""CircleCI's `<< parameters >>`, and the conditions that are made of them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import re2

from ci_matrix.adopt.data import Data, items, scalar, table, text
from ci_matrix.adopt.model import Hole, Phrase, UntranslatableError, Variable, checked, spoken
from ci_matrix.matrix.reading.document import Node, Table, Text

_TAG = re.compile(r"\\<<|<<\s*([#^/]?)\s*((?:parameters|pipeline|matrix)\.[\w.-]+)\s*>>")
_PARAMETER = "pipeline.parameters."
_VARIABLES = {
    "pipeline.git.branch": "CI_MATRIX_BRANCH",
    "pipeline.git.tag": "CI_MATRIX_TAG",
    "pipeline.git.revision": "CI_MATRIX_SHA",
}
_MAX_TEXT = 100_000


class Argument(NamedTuple):
    node: Node
    scope: "Scope"  # where it was written
    hint: str = ""  # the job's parameter that it is


@dataclass(frozen=True)
class Scope:
    arguments: Mapping[str, Argument] = field(default_factory=dict)  # by their path

    def entering(self, definition: Mapping[str, Node], given: Mapping[str, Argument]) -> "Scope":
        """Inside a job, a command or an executor."""
        kept = {path: a for path, a in self.arguments.items() if path.startswith(_PARAMETER)}
        defaults = {name: Argument(n, Scope(kept)) for name, n in defaults_of(definition).items()}
        inner = {f"parameters.{name}": one for name, one in (defaults | dict(given)).items()}
        return Scope(kept | inner)

    def having(self, prefix: str, nodes: Mapping[str, Node]) -> "Scope":
        more = {f"{prefix}.{name}": Argument(node, Scope()) for name, node in nodes.items()}
        return replace(self, arguments={**self.arguments, **more})

    def passing(self, nodes: Node | None) -> dict[str, Argument]:
        return {name: Argument(node, self) for name, node in table(nodes).items()}

    def resolve(self, node: Node) -> Argument:
        """What a value stands for, if it is nothing but a parameter."""
        found = _TAG.fullmatch(node.strip()) if isinstance(node, Text) else None
        if found and found[2] in self.arguments:
            argument = self.arguments[found[2]]
            return argument.scope.resolve(argument.node)
        return Argument(node, self)

    def phrase(self, node: Node) -> Phrase:
        source, position = text(node), 0
        shown = [True]  # for each open << # section >>
        parts: Phrase = ()
        for tag in _TAG.finditer(source):
            parts += (source[position : tag.start()],) if all(shown) else ()
            position = tag.end()
            if tag[1] == "/":
                shown = shown[:-1] or [True]
            elif tag[1]:
                shown.append(self.holds(Text.of(f"<<{tag[2]}>>", node.at)) == (tag[1] == "#"))
            elif all(shown):
                parts += self._say(tag[2]) if tag[2] else ("<<",)
            if len(parts) + len(spoken(parts)) > _MAX_TEXT:
                raise UntranslatableError("these parameters make too much text")
        return tuple(part for part in (*parts, source[position:]) if part != "")

    def word(self, node: Node) -> str:
        return spoken(checked(self.phrase(node), str))

    def _say(self, path: str) -> Phrase:
        if path in _VARIABLES:
            return (Variable(_VARIABLES[path]),)
        if path not in self.arguments:
            raise UntranslatableError(f"only CircleCI knows {path}")
        node, scope, hint = self.arguments[path]
        if not isinstance(node, Text):
            raise UntranslatableError(f"{path} is used as text, but is none")
        said = scope.phrase(node)
        if any(isinstance(part, Variable) for part in said) or (said and not hint and "<<" in node):
            return said
        return (Hole(spoken(said), hint),)

    def holds(self, condition: Node) -> bool:
        if not isinstance(condition, Table):
            if isinstance(condition, Text) and re.search(r"pipeline\.", _TAG.sub("", condition)):
                raise UntranslatableError(f"only CircleCI can work out {condition!r}")
            return bool(self._value(condition))
        match list(condition.items()):
            case [("and" | "or" as operator, operands)]:
                combine = all if operator == "and" else any
                return bool(items(operands)) and combine(map(self.holds, items(operands)))
            case [("not", operand)]:
                return not self.holds(operand)
            case [("equal", operands)]:
                return len({self.word(operand) for operand in items(operands)}) == 1
            case [("matches", Table() as match)] if match.keys() >= {"pattern", "value"}:
                return matches(self.word(match["pattern"]).strip("/"), self.word(match["value"]))
        raise UntranslatableError("this condition has no counterpart")

    def _value(self, node: Node) -> Data:
        node, scope, _ = self.resolve(node)
        if not isinstance(node, Text):
            return bool(node)
        if node.plain and node.lower() in ("no", "off"):
            return False
        return scope.word(node) if "<<" in node else scalar(node)


def defaults_of(definition: Mapping[str, Node]) -> dict[str, Node]:
    declared = {name: table(one) for name, one in table(definition.get("parameters")).items()}
    return {name: one["default"] for name, one in declared.items() if "default" in one}


def matches(pattern: str, value: str) -> bool:
    options = re2.Options()
    options.log_errors = False
    try:
        return bool(re2.compile(pattern, options).fullmatch(value))
    except re2.error:
        raise UntranslatableError(f"cannot read the pattern {pattern!r}") from None
