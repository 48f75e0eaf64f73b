"""Layers of settings: merged once, then rendered for each job."""

from collections.abc import Callable, Iterable
from pathlib import PurePosixPath
from typing import Any

from ci_matrix.errors import BadFileError, Problem
from ci_matrix.matrix.job import Checkout, DockerOptions, Gpu, ImageBuild, Step
from ci_matrix.matrix.reading.shapes import Fields
from ci_matrix.matrix.reading.templating import Template
from ci_matrix.matrix.reading.typos import parts_of
from ci_matrix.matrix.reading.value import Scope

_INVALID = object()  # stands for a setting whose mistake has been reported


def _image(image: str | dict[str, Any]) -> str | ImageBuild | None:
    if isinstance(image, str):
        return None if image == "none" else image
    dockerfile = PurePosixPath(image["dockerfile"])
    return ImageBuild(**{"context": str(dockerfile.parent), **image, "dockerfile": str(dockerfile)})


_TYPES: dict[str, Callable[[Any], Any]] = {
    "steps": lambda steps: tuple(Step(**step) for step in steps),
    "image": _image,
    "gpu": Gpu,
    "docker": lambda fields: DockerOptions(**fields),
    "checkout": lambda fields: Checkout(**fields),
}


def _merge(lower: Any, upper: Any) -> Any:
    """Mappings merge, and anything else replaces."""
    if not (isinstance(lower, Fields) and isinstance(upper, Fields)):
        return upper
    merged = Fields(upper.at)
    merged.update(lower | {key: _merge(lower.get(key), value) for key, value in upper.items()})
    merged.origins = lower.origins | upper.origins
    merged.invalid = lower.invalid | upper.invalid
    return merged


class Settings:
    """The settings of all the jobs that share one stack of layers."""

    def __init__(self, layers: Iterable[Fields], problems: list[Problem]) -> None:
        merged, *rest = layers
        for layer in rest:
            merged = _merge(merged, layer)
        self.origins = merged.origins
        self._problems = problems
        self._trees = dict(merged)
        image = merged.get("image")
        if isinstance(image, Fields) and "dockerfile" not in image:
            del self._trees["image"]
            if "dockerfile" not in image.invalid:
                problems.append(Problem(image.at, "this image has no `dockerfile`; add one"))
        self._names = {
            key: tuple({name for part in parts_of(tree) for name in part.names})
            for key, tree in self._trees.items()
        }
        self._results: dict[tuple[str | None, ...], Any] = {}

    def render(self, scope: Scope) -> dict[str, Any]:
        """The typed settings of one job, less any whose mistake was reported."""
        rendered = {}
        for setting, names in self._names.items():
            # A setting is rendered once for each combination of the variables that it names.
            key = (setting, *map(scope.get, names))
            if key not in self._results:
                self._results[key] = self._typed(setting, scope)
            if self._results[key] is not _INVALID:
                rendered[setting] = self._results[key]
        return rendered

    def _typed(self, setting: str, scope: Scope) -> Any:
        found: list[Problem] = []
        value = _render(self._trees[setting], scope, found)
        if setting == "paths" and value and all(pattern[0] == "!" for pattern in value):
            message = "! only takes back what matched before; write ['**', '!docs/**']"
            found.append(Problem(self.origins[setting], message))
        self._problems.extend(found)
        if found:
            return _INVALID
        return _TYPES[setting](value) if setting in _TYPES else value


def _render(tree: Any, scope: Scope, problems: list[Problem], in_list: bool = False) -> Any:
    """Fill in the templates. A list drops items that render empty or whose `when` is false."""
    try:
        if isinstance(tree, Template):
            return tree.render(scope, blank_ok=in_list)
        if isinstance(tree, list):
            items = (_render(item, scope, problems, in_list=True) for item in tree)
            return tuple(item for item in items if item != "")
        if not isinstance(tree, dict):
            return tree
        if in_list:  # a step
            if "when" in tree and not tree["when"].holds(scope):
                return ""
            tree = {key: value for key, value in tree.items() if key not in ("when", "raw")}
        return {key: _render(value, scope, problems) for key, value in tree.items()}
    except BadFileError as error:
        problems.extend(error.problems)
        return ""
