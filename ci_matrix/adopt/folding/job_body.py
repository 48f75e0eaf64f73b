"""Merges the settings and the steps of a job's combinations into one definition."""

from collections import defaultdict
from collections.abc import Container, Hashable, Iterator, Mapping, Sequence
from typing import Any

from ci_matrix.adopt import yaml_writer
from ci_matrix.adopt.folding import selectors
from ci_matrix.adopt.folding.grid import Grid
from ci_matrix.adopt.folding.templates import group_by, shape, template
from ci_matrix.adopt.model import Combination, Position, Setting, Step
from ci_matrix.errors import Problem
from ci_matrix.matrix.reading.document import Node


def fold_settings(
    grid: Grid, settings: Sequence[Mapping[str, Setting]]
) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """Returns the job's own settings, and the `overrides` for combinations that differ."""
    common: dict[str, Any] = {}
    overrides: dict[tuple[int, ...], dict[str, Any]] = defaultdict(dict)  # by their combinations
    for path in dict.fromkeys(path for one in settings for path in one):
        by_index = {index: one[path] for index, one in enumerate(settings) if path in one}
        groups = sorted(group_by(by_index, _setting_shape), key=len, reverse=True)
        # An override cannot remove a setting, so only one that all combinations have is common.
        if len(by_index) == grid.size:
            _set_path(common, path, _setting_template(grid, groups.pop(0)))
        for group in groups:
            _set_path(overrides[tuple(group)], path, _setting_template(grid, group))
    return common, [_when(grid, indexes) | override for indexes, override in overrides.items()]


def _setting_shape(setting: Setting) -> Hashable:
    if isinstance(setting, list):
        return tuple(map(shape, setting))
    return shape(setting)


def _setting_template(grid: Grid, group: Mapping[int, Setting]) -> object:
    """The group's settings have one shape: all are texts, or all are lists of one length."""
    texts = {index: one for index, one in group.items() if not isinstance(one, list)}
    if texts:
        return template(grid, texts)
    lists = [one for one in group.values() if isinstance(one, list)]
    return [
        template(grid, dict(zip(group, items, strict=True))) for items in zip(*lists, strict=True)
    ]


def _set_path(settings: dict[str, Any], path: str, value: object) -> None:
    section, _, key = path.rpartition(".")
    if section:
        settings = settings.setdefault(section, {})
    settings[key] = value


def fold_steps(grid: Grid, combinations: Sequence[Combination]) -> Iterator[object]:
    """One list of steps for all the combinations, with a comment for each TODO."""
    aligned: dict[tuple[Position, str], dict[int, Step]] = defaultdict(dict)
    for index, combination in enumerate(combinations):
        for step in combination.steps:
            todo = step.todo.message if step.todo else ""
            aligned[step.position, todo][index] = step
    for key in sorted(aligned):
        for group in group_by(aligned[key], _step_shape):
            first = next(iter(group.values()))
            if first.todo:
                yield _todo_comment(first.todo, first.source)
            if first.run:
                yield _step_template(grid, group, first)


def _step_shape(step: Step) -> Hashable:
    texts = step.run, step.name, step.cwd, step.timeout, *step.env.values()
    return step.always, tuple(step.env), tuple(map(shape, texts))


def _todo_comment(todo: Problem, source: Node | None) -> yaml_writer.Comment:
    """The TODO, followed by the YAML that it is about."""
    text = yaml_writer.wrap_comment(f"TODO (line {todo.at.line}): {todo.message}")
    if source and isinstance(source, dict | list):
        text += "".join(f"\n  {line}" for line in yaml_writer.dump(source).splitlines())
    return yaml_writer.Comment(text)


def _step_template(grid: Grid, group: dict[int, Step], first: Step) -> dict[str, object]:
    def field(name: str) -> str:
        return template(grid, {index: getattr(step, name) for index, step in group.items()})

    env = {}
    for name in first.env:
        env[name] = template(grid, {index: step.env[name] for index, step in group.items()})
    keys = {
        "name": field("name"),
        **_when(grid, group),
        "always": first.always and "true",
        "env": env,
        "cwd": field("cwd"),
        "timeout": field("timeout"),
        "run": field("run"),
    }
    return {key: value for key, value in keys.items() if value}


def _when(grid: Grid, indexes: Container[int]) -> dict[str, object]:
    """A `when` key that selects these combinations, or nothing if they are all of them."""
    wanted = [row for index, row in enumerate(grid.rows) if index in indexes]
    others = [row for index, row in enumerate(grid.rows) if index not in indexes]
    if not others:
        return {}
    return {"when": selectors.when(wanted, others)}
