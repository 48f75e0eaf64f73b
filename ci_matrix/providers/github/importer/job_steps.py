"""Translates one step of a job, for one combination. `actions` handles those with `uses`."""

from collections.abc import Mapping
from dataclasses import replace

from ci_matrix.adopt import shells
from ci_matrix.adopt.model import (
    Combination,
    Position,
    Step,
    TextParts,
    UntranslatableError,
    is_static,
    to_text,
    validated,
)
from ci_matrix.adopt.nodes import as_mapping, as_text
from ci_matrix.matrix.job import DEFAULT_SHELL
from ci_matrix.matrix.reading import scalars
from ci_matrix.matrix.reading.document import Node, Table
from ci_matrix.providers.github.importer import actions
from ci_matrix.providers.github.importer.context import Context
from ci_matrix.providers.github.importer.functions import truthy

_STEP_KEYS = {"id", "if", "name", "uses", "with", "run", "shell", "env", "working-directory"}
_STEP_KEYS |= {"timeout-minutes", "continue-on-error"}
_SHELLS = {
    "bash": DEFAULT_SHELL,
    "sh": shells.SH,
    "python": "python",
    "pwsh": f"pwsh {shells.POWERSHELL}",
    "powershell": f"powershell {shells.POWERSHELL}",
}
# Does what GitHub's runner does after a step has written to $GITHUB_PATH.
_EXTEND_PATH = """\
while IFS= read -r folder; do PATH=$folder:$PATH; done < "$GITHUB_PATH"
: > "$GITHUB_PATH"
echo "PATH=$PATH" >> "$CI_MATRIX_ENV"
"""


def add_step(
    step: Table,
    position: Position,
    defaults: Mapping[str, Node],
    context: Context,
    combination: Combination,
) -> None:
    """Adds the step, or a TODO in its place. `defaults` is the job's `defaults.run`."""
    try:
        env = _step_env(step, context)
        context = replace(context, env={**context.env, **env})
        runs = context.is_true(step.get("if"))
        if not runs and _runs_after_failure(step, context):
            message = "this step ran only after a failure, and is left out"
            combination.omit_step(position, step, message)
        elif not runs:
            combination.skipped_steps[position] = step
        elif "uses" in step:
            actions.add_action(step, position, context, combination)
        else:
            combination.steps += _script_steps(step, position, defaults, env, context)
    except UntranslatableError as error:
        if actions.checks_nothing(step):
            combination.omit_step(position, step, f"{actions.describe(step)} is left out: {error}")
        else:
            combination.add_failing_step(step, str(error), position)


def read_env(node: Node | None, context: Context) -> dict[str, TextParts]:
    if isinstance(node, str) and node:
        raise UntranslatableError("`env` is computed; write its variables out")
    env = {}
    for name, value in as_mapping(node).items():
        validated((str(name),), scalars.variable)
        env[str(name)] = context.interpolate(value)
    return env


def read_timeout(minutes: Node, context: Context) -> TextParts:
    return validated((*context.interpolate(minutes), "m"), scalars.duration)


def _step_env(step: Table, context: Context) -> dict[str, TextParts]:
    """An `env` that cannot be translated matters only to a script that runs."""
    try:
        return read_env(step.get("env"), context)
    except UntranslatableError:
        if "run" in step and context.is_true(step.get("if")):
            raise
        return {}


def _runs_after_failure(step: Table, context: Context) -> bool:
    try:
        return replace(context, failed=True).is_true(step.get("if"))
    except UntranslatableError:
        return True


def _script_steps(
    step: Table,
    position: Position,
    defaults: Mapping[str, Node],
    env: dict[str, TextParts],
    context: Context,
) -> list[Step]:
    """The step for a `run`, followed by one that updates PATH if the script adds to it."""
    for key in step:
        if key not in _STEP_KEYS:
            raise UntranslatableError(f"a step's `{key}` has no counterpart")
    if "run" not in step:
        raise UntranslatableError("this step has neither `run` nor `uses`")
    keys = {**defaults, **step}
    shell = _shell(keys.get("shell"), context)
    run = shells.with_expandable_variables(context.interpolate(step["run"]), shell)
    if not to_text(run).strip():
        return []
    if "continue-on-error" in step and truthy(context.data(step["continue-on-error"])):
        if not shells.is_posix(shell):
            raise UntranslatableError("`continue-on-error` needs a POSIX shell")
        run = ("trap 'exit 0' EXIT  # continue-on-error\n", *run)

    script = Step(position=position, run=run, env=env, shell=shell, source=step)
    if "name" in step:
        script.name = _name(step["name"], context)
    if "working-directory" in keys:
        script.cwd = context.interpolate(keys["working-directory"])
    if "timeout-minutes" in step:
        script.timeout = read_timeout(step["timeout-minutes"], context)
    script.always = _runs_after_failure(step, context)
    if "GITHUB_PATH" not in to_text(run):
        return [script]
    extend_path = Step(
        position=(*position, 1), name=("Extend PATH",), run=(_EXTEND_PATH,), shell=shells.BASH
    )
    return [script, extend_path]


def _name(node: Node, context: Context) -> TextParts:
    """A name is only shown, so one that cannot be evaluated is kept as it was written."""
    try:
        name = context.interpolate(node)
        if is_static(name):
            return name
    except UntranslatableError:
        pass
    return (as_text(node),)


def _shell(node: Node | None, context: Context) -> str:
    name = to_text(context.interpolate(node)).strip() if node else ""
    if not name and context.known.get("runner.os") == "Windows":
        name = "pwsh"
    if not name:
        return shells.BASH  # unlike `shell: bash`, GitHub's default has no pipefail
    if name in _SHELLS:
        return _SHELLS[name]
    # A custom shell has {0} for the script's path. We can only pass that as the last argument.
    if not name.endswith(" {0}") or name.startswith("cmd"):
        raise UntranslatableError(f"the shell {name!r} has no counterpart; use bash or pwsh")
    return to_text(validated((name.removesuffix(" {0}"),), scalars.command))
