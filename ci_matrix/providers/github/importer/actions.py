"""`uses` steps. A few have a setting that does the same; the rest become TODOs."""

import re

from ci_matrix.adopt.data import table, text
from ci_matrix.adopt.model import Combination, Phrase, UntranslatableError, checked, spoken
from ci_matrix.matrix.reading import scalars
from ci_matrix.matrix.reading.document import Node, Table
from ci_matrix.providers.github.importer.context import Context

# These check nothing, so a job that passes without them has still done its work.
_BYSTANDERS = re.compile(r"cache|codecov|coveralls|-artifact|upload-sarif|harden-runner|disk-space")
_INSTALLERS = re.compile(r"setup|install|toolchain|login|dev-cmd|get-cmake")
_CHECKOUT = {
    "fetch-depth": ("depth", scalars.integer(0)),
    "submodules": ("submodules", lambda text: text == "recursive" or scalars.boolean(text)),
    "lfs": ("lfs", scalars.boolean),
}


def action_of(step: Table) -> str:
    return text(step["uses"]).partition("@")[0].lower() if "uses" in step else ""


def title(step: Table) -> str:
    return "the action " + re.sub(r"@[0-9a-f]{40}$", "", text(step["uses"]))


def is_bystander(step: Table) -> bool:
    return not action_of(step).startswith(".") and bool(_BYSTANDERS.search(action_of(step)))


def use(step: Table, slot: tuple[int, ...], context: Context, combination: Combination) -> None:
    """Raises UntranslatableError where leaving the action out could hide a failure."""
    action, inputs = action_of(step), table(step.get("with"))
    left_out = f"{title(step)} is left out"
    if action == "actions/checkout":
        _checkout(inputs, context, combination)
        if rest := [key for key in inputs if key not in (*_CHECKOUT, "persist-credentials")]:
            combination.skip(slot, step, f"the checkout's `{rest[0]}` is left out")
    elif action == "actions/upload-artifact" and "path" in inputs:
        if inputs.get("if-no-files-found") == "ignore" or "always(" in str(step.get("if")):
            raise UntranslatableError("its files may be missing, and `artifacts` must exist")
        _artifacts(inputs["path"], context, combination)
    elif action == "actions/download-artifact":
        message = f"{left_out}; the `artifacts` of the job's needs are unpacked at their own paths"
        combination.skip(slot, step, message)
    elif is_bystander(step):
        combination.skip(slot, step, left_out + ("; see `cache`" if "cache" in action else ""))
    elif action == "actions/setup-python" and (image := _python(inputs, context, combination)):
        combination.settings["image"] = image
        message = f"{title(step)} became `image`, which lacks sudo and the runner's other tools"
        combination.skip(slot, step, message)
    elif action.startswith(".") or not _INSTALLERS.search(action):
        raise UntranslatableError(f"{title(step)} cannot run here; write its commands")
    elif "python-version" in inputs or re.search(
        r"\b(matrix|env)[.\[]", str([inputs, step.get("if")])
    ):
        # Without it, combinations that are named for different versions would all test one.
        raise UntranslatableError(
            f"{title(step)} chose a tool for this job; install it, or set `image`"
        )
    else:
        combination.skip(slot, step, f"{left_out}; install what it did, or set `image`")


def _checkout(inputs: dict[str, Node], context: Context, combination: Combination) -> None:
    if other := [key for key in ("repository", "path", "ref") if key in inputs]:
        raise UntranslatableError(f"a checkout with `{other[0]}` has no counterpart; use git")
    for key, (setting, parse) in _CHECKOUT.items():
        if key in inputs:
            combination.settings[f"checkout.{setting}"] = checked(
                context.phrase(inputs[key]), parse
            )


def _artifacts(node: Node, context: Context, combination: Combination) -> None:
    phrase = context.phrase(node)
    lines = [line.strip() for line in spoken(phrase).splitlines() if line.strip()]
    if any(line.startswith(("!", "~")) for line in lines):
        raise UntranslatableError("`artifacts` takes only paths in the project, and no `!`")
    inner = [line.removeprefix("${GITHUB_WORKSPACE}/") for line in lines]
    paths = (
        [phrase] if inner == [spoken(phrase)] or "${" in "".join(inner) else [(p,) for p in inner]
    )
    combination.extend("artifacts", [checked(path, scalars.inner_path) for path in paths])


def _python(inputs: dict[str, Node], context: Context, combination: Combination) -> Phrase:
    """The official image of that version, for a job that has none and runs on Linux."""
    if "python-version" not in inputs or "image" in combination.settings:
        return ()
    version = context.phrase(inputs["python-version"])
    if context.known.get("runner.os") != "Linux":
        return ()
    if re.fullmatch(r"[0-9]+(\.[0-9]+){0,2}", spoken(version)):
        return ("python:", *version)
    if found := re.fullmatch(r"pypy-?([0-9]+(?:\.[0-9]+)?)", spoken(version)):
        return (f"pypy:{found[1]}",)
    return ("python:3",) if spoken(version) == "3.x" else ()
