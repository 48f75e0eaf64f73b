"""One list of steps for all of a job's combinations, with each TODO where it belongs."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

from ci_matrix.adopt import emitting
from ci_matrix.adopt.folding.grid import Grid
from ci_matrix.adopt.folding.templates import grouped, shape, template, when
from ci_matrix.adopt.model import Combination, Step


def fold_steps(grid: Grid, combinations: Sequence[Combination]) -> Iterator[object]:
    slots: dict[tuple[object, ...], dict[int, Step]] = defaultdict(dict)
    for number, combination in enumerate(combinations):
        for step in combination.steps:
            slots[step.slot, step.todo.message if step.todo else ""][number] = step
    for slot in sorted(slots):
        for group in grouped(slots[slot], _shape):
            first = next(iter(group.values()))
            if first.todo:
                yield _marker(first, first.todo.at.line, first.todo.message)
            if first.run:
                yield _step(grid, group, first)


def _shape(step: Step) -> Hashable:
    phrases = step.run, step.name, step.cwd, step.timeout, *step.env.values()
    return step.always, tuple(step.env), tuple(map(shape, phrases))


def _marker(step: Step, line: int, message: str) -> emitting.Comment:
    source: object = step.source if isinstance(step.source, dict | list) else []
    original = "".join(f"\n  {text}" for text in emitting.lines(source))
    return emitting.Comment(emitting.wrapped(f"TODO (line {line}): {message}") + original)


def _step(grid: Grid, group: dict[int, Step], first: Step) -> object:
    def field(name: str) -> dict[str, str]:
        text = template(grid, {number: getattr(step, name) for number, step in group.items()})
        return {name: text} if text else {}

    env = {name: template(grid, {n: s.env[name] for n, s in group.items()}) for name in first.env}
    return {
        **field("name"),
        **when(grid, group),
        **({"always": "true"} if first.always else {}),
        **({"env": env} if env else {}),
        **field("cwd"),
        **field("timeout"),
        **field("run"),
    }
