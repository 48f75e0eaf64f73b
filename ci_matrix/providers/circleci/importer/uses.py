"""Each use that a workflow makes of a job, with its matrix expanded."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

from ci_matrix.adopt.data import MAX_COMBINATIONS, Data, items, mistake, table, text
from ci_matrix.adopt.model import UntranslatableError
from ci_matrix.matrix.reading.document import Items, Node, Table
from ci_matrix.providers.circleci.importer.scope import Scope

_NOT_PARAMETERS = ("name", "requires", "filters", "context", "matrix", "type", "serial-group")
AROUND = ("pre-steps", "post-steps")


@dataclass(kw_only=True, eq=False)
class Use:
    job: str
    entry: Node
    keys: dict[str, Node]
    scope: Scope  # has the values of its matrix
    arguments: dict[str, Node]
    product: dict[str, list[Node]]
    names: list[str]  # by which others require it

    def value(self, node: Node) -> Data:
        if isinstance(node, Table):
            return {str(key): self.value(item) for key, item in node.items()}
        if isinstance(node, Items):
            return list(map(self.value, node))
        try:
            return self.scope.word(node)
        except UntranslatableError:
            return str(node)

    def requires(self) -> list[str]:
        names = []
        for item in items(self.keys.get("requires")):
            names += [key for key, _ in item.entries()] if isinstance(item, Table) else [text(item)]
        return [str(self.value(name)) for name in names]


def uses_of(entry: Node, scope: Scope) -> Iterator[Use]:
    job, details = call_of(entry)
    keys = table(details)
    matrix = table(keys.get("matrix"))
    product = {str(name): items(n) for name, n in table(matrix.get("parameters")).items()}
    if not 0 < math.prod(map(len, product.values())) <= MAX_COMBINATIONS:
        message = f"a matrix needs from 1 to {MAX_COMBINATIONS:,} combinations; correct this one"
        raise mistake(keys["matrix"], message)
    fixed = {str(k): node for k, node in keys.items() if k not in (*_NOT_PARAMETERS, *AROUND)}
    excluded = [table(row) for row in items(matrix.get("exclude"))]
    for nodes in itertools.product(*product.values()):
        row = dict(zip(product, nodes, strict=True))
        if row in excluded:
            continue
        use = Use(
            job=job,
            entry=entry,
            keys=keys,
            scope=scope.having("matrix", row),
            arguments=row | fixed,
            product=product,
            names=[text(matrix["alias"]) if "alias" in matrix else job] if matrix else [],
        )
        default = "-".join([job, *map(str, row.values())])
        use.names.append(str(use.value(keys["name"])) if "name" in keys else default)
        yield use


def call_of(node: Node) -> tuple[str, Node | None]:
    """A job or a step is written as its name, or as a mapping from its name to its details."""
    if not isinstance(node, Table):
        return str(text(node)), None
    if not node:
        raise mistake(node, "this names no job or step; correct it and import again")
    name, *others = node
    if others:  # details that are indented as far as the name, which CircleCI lets pass
        details = Table({key: node[key] for key in others})
        details.at = node.at
        return str(name), node[name] or details
    return str(name), node[name]
