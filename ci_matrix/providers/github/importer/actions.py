"""Translates `uses` steps. A few actions have an equivalent setting; the rest become TODOs."""

import re

from ci_matrix.adopt.model import (
    Combination,
    Position,
    TextParts,
    UntranslatableError,
    to_text,
    validated,
)
from ci_matrix.adopt.nodes import as_mapping, as_text
from ci_matrix.matrix.reading import scalars
from ci_matrix.matrix.reading.document import Node, Table
from ci_matrix.providers.github.importer.context import Context

# An action's kind is guessed from its name.
_CHECKS_NOTHING = re.compile(
    r"cache|codecov|coveralls|-artifact|upload-sarif|harden-runner|disk-space"
)
_INSTALLS_TOOL = re.compile(r"setup|install|toolchain|login|dev-cmd|get-cmake")
# The inputs of actions/checkout, with our key under `checkout` and its parser.
_CHECKOUT_INPUTS = {
    "fetch-depth": ("depth", scalars.integer(0)),
    "submodules": ("submodules", lambda text: text == "recursive" or scalars.boolean(text)),
    "lfs": ("lfs", scalars.boolean),
}


def describe(step: Table) -> str:
    """How messages name the step's action. A commit hash would only add noise."""
    return "the action " + re.sub(r"@[0-9a-f]{40}$", "", as_text(step["uses"]))


def checks_nothing(step: Table) -> bool:
    """Whether a job that passes without this step has still done its work."""
    action = _action_name(step)
    is_local = action.startswith(".")  # a project's own action may do anything, whatever its name
    return not is_local and bool(_CHECKS_NOTHING.search(action))


def add_action(step: Table, position: Position, context: Context, combination: Combination) -> None:
    """Raises UntranslatableError if leaving the action out could hide a failure."""
    action = _action_name(step)
    inputs = as_mapping(step.get("with"))

    def omit(message: str) -> None:
        combination.omit_step(position, step, message)

    if action == "actions/checkout":
        _set_checkout(inputs, context, combination)
        others = [key for key in inputs if key not in (*_CHECKOUT_INPUTS, "persist-credentials")]
        if others:
            omit(f"the checkout's `{others[0]}` is left out")
    elif action == "actions/upload-artifact" and "path" in inputs:
        if inputs.get("if-no-files-found") == "ignore" or "always(" in str(step.get("if")):
            raise UntranslatableError("its files may be missing, and `artifacts` must exist")
        _add_artifacts(inputs["path"], context, combination)
    elif action == "actions/download-artifact":
        advice = "the `artifacts` of the job's needs are unpacked at their own paths"
        omit(f"{describe(step)} is left out; {advice}")
    elif checks_nothing(step):
        advice = "; see `cache`" if "cache" in action else ""
        omit(f"{describe(step)} is left out{advice}")
    elif action == "actions/setup-python" and (image := _python_image(step, context, combination)):
        combination.settings["image"] = image
        omit(f"{describe(step)} became `image`, which lacks sudo and the runner's other tools")
    elif action.startswith(".") or not _INSTALLS_TOOL.search(action):
        raise UntranslatableError(f"{describe(step)} cannot run here; write its commands")
    elif _chooses_version(step):
        # Without the action, combinations that are named for different versions would all test one.
        advice = "install it, or set `image`"
        raise UntranslatableError(f"{describe(step)} chose a tool for this job; {advice}")
    else:
        omit(f"{describe(step)} is left out; install what it did, or set `image`")


def _action_name(step: Table) -> str:
    if "uses" not in step:
        return ""
    return as_text(step["uses"]).partition("@")[0].lower()


def _chooses_version(step: Table) -> bool:
    inputs = as_mapping(step.get("with"))
    reads_matrix_or_env = re.search(r"\b(matrix|env)[.\[]", str([inputs, step.get("if")]))
    return "python-version" in inputs or bool(reads_matrix_or_env)


def _set_checkout(inputs: dict[str, Node], context: Context, combination: Combination) -> None:
    for key in ("repository", "path", "ref"):
        if key in inputs:
            raise UntranslatableError(f"a checkout with `{key}` has no counterpart; use git")
    for key, (setting, parse) in _CHECKOUT_INPUTS.items():
        if key in inputs:
            value = validated(context.interpolate(inputs[key]), parse)
            combination.settings[f"checkout.{setting}"] = value


def _add_artifacts(node: Node, context: Context, combination: Combination) -> None:
    parts = context.interpolate(node)
    lines = [line.strip() for line in to_text(parts).splitlines() if line.strip()]
    if any(line.startswith(("!", "~")) for line in lines):
        raise UntranslatableError("`artifacts` takes only paths in the project, and no `!`")
    relative = [line.removeprefix("${GITHUB_WORKSPACE}/") for line in lines]
    paths: list[TextParts] = [(path,) for path in relative]
    # Splitting loses the parts. Keep them for a single path, so that it can become a template,
    # and for text with a variable, so that `validated` rejects it.
    if relative == [to_text(parts)] or "${" in "".join(relative):
        paths = [parts]
    combination.extend_setting("artifacts", [validated(path, scalars.inner_path) for path in paths])


def _python_image(step: Table, context: Context, combination: Combination) -> TextParts:
    """The official image for setup-python's version, if the job is on Linux and has no image."""
    inputs = as_mapping(step.get("with"))
    if "python-version" not in inputs or "image" in combination.settings:
        return ()
    parts = context.interpolate(inputs["python-version"])
    if context.known.get("runner.os") != "Linux":
        return ()
    version = to_text(parts)
    if re.fullmatch(r"[0-9]+(\.[0-9]+){0,2}", version):
        return ("python:", *parts)
    if version == "3.x":
        return ("python:3",)
    pypy = re.fullmatch(r"pypy-?([0-9]+(?:\.[0-9]+)?)", version)
    if pypy:
        return (f"pypy:{pypy[1]}",)
    return ()
