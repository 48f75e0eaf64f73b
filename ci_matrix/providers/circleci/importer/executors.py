"""Where a job runs: its executor as an image and a runner."""

from collections.abc import Iterator, Mapping

from ci_matrix.adopt.data import items, table, text
from ci_matrix.adopt.model import Combination, Hole, Phrase, Source, UntranslatableError, checked
from ci_matrix.adopt.naming import name_for
from ci_matrix.matrix.reading import scalars
from ci_matrix.matrix.reading.document import Node, Table, Text
from ci_matrix.providers.circleci.importer.scope import Argument, Scope

KEYS = ("docker", "machine", "macos", "resource_class", "shell", "working_directory")


def executor_keys(
    job: Mapping[str, Node], scope: Scope, executors: Mapping[str, Node], to: Combination
) -> dict[str, Argument]:
    """The executor's keys, under the job's own. Their `environment` goes to the combination."""
    layers = [(job, scope)]
    if "executor" in job:
        with to.blocking(job["executor"]):
            layers.insert(0, _named(scope.resolve(job["executor"]), executors))
    keys = {k: Argument(part[k], at) for part, at in layers for k in KEYS if k in part}
    if "docker" in keys and (images := items(keys["docker"].node)):
        layers.insert(0, (table(images[0]), keys["docker"].scope))
    for part, at in layers:
        if "environment" in part:
            with to.blocking(part["environment"]):
                to.env |= dict(read_environment(part["environment"], at))
    return keys


def _named(choice: Argument, executors: Mapping[str, Node]) -> tuple[Mapping[str, Node], Scope]:
    node, scope, _ = choice
    name = scope.word(node.get("name", node) if isinstance(node, Table) else node)
    if name not in executors:
        raise UntranslatableError(f"the executor {name} is an orb's; set `image` or `runner`")
    definition = table(executors[name])
    return definition, scope.entering(
        definition, scope.passing(node if isinstance(node, Table) else None)
    )


def read_environment(node: Node | None, scope: Scope) -> Iterator[tuple[str, Phrase]]:
    for item in items(node):
        if isinstance(item, Text):
            key, _, rest = item.partition("=")
            pairs: dict[str, Node] = {key: Text.of(rest, item.at)}
        else:
            pairs = table(item)
        for name, value in pairs.items():
            checked((name,), scalars.variable)
            yield str(name), scope.phrase(value)


def set_machine(keys: Mapping[str, Argument], source: Source, to: Combination) -> None:
    if "docker" in keys:
        with to.blocking(keys["docker"].node):
            _image(keys["docker"], to)
    if named := [keys[key].node for key in ("machine", "macos", "resource_class") if key in keys]:
        with to.blocking(named[0]):
            _runner(keys, source, to)


def _image(docker: Argument, to: Combination) -> None:
    for number, node in enumerate(items(docker.node)):
        container = table(node)
        if number:
            to.block(node, "no service container is started; start it in a step")
            continue
        image = docker.scope.phrase(container.get("image", node))
        to.settings["image"] = checked(image, scalars.reference)
        if "user" in container:
            to.settings["docker.user"] = checked(docker.scope.phrase(container["user"]), str)
        for key in container:
            if key not in ("image", "environment", "user"):
                to.remark(container[key].at, f"the container's `{key}` is left out")


def _runner(keys: Mapping[str, Argument], source: Source, to: Combination) -> None:
    target: dict[str, object] = {}
    for key in ("machine", "macos"):
        if key in keys and isinstance(details := keys[key].node, Table):
            target[key] = {str(k): keys[key].scope.word(text(v)) for k, v in details.items()}
    size = (
        keys["resource_class"].scope.word(keys["resource_class"].node)
        if "resource_class" in keys
        else ""
    )
    if size:
        checked((size,), scalars.line)
    if not (target or size):
        return
    wanted = size or next(iter(target))
    runner = {"circleci": target | ({"resource_class": size} if size else {}) if target else size}
    name = name_for(runner, wanted, source.runners)
    source.runners[name] = runner
    to.settings["runner"] = (Hole(name, "runner"),)
