"""One step of a workflow, in one combination."""

from collections.abc import Mapping
from dataclasses import replace

from ci_matrix.adopt import shells
from ci_matrix.adopt.data import table, text
from ci_matrix.adopt.model import (
    Combination,
    Phrase,
    Step,
    UntranslatableError,
    checked,
    is_known,
    spoken,
)
from ci_matrix.matrix.job import DEFAULT_SHELL
from ci_matrix.matrix.reading import scalars
from ci_matrix.matrix.reading.document import Node, Table
from ci_matrix.providers.github.importer import actions
from ci_matrix.providers.github.importer.context import Context
from ci_matrix.providers.github.importer.functions import truthy

_KEYS = "id if name uses with run shell env working-directory timeout-minutes continue-on-error"
_SHELLS = {
    "bash": DEFAULT_SHELL,
    "sh": "sh -e",
    "python": "python",
    "pwsh": f"pwsh {shells.POWERSHELL}",
    "powershell": f"powershell {shells.POWERSHELL}",
}
_EXTEND_PATH = """\
while IFS= read -r folder; do PATH=$folder:$PATH; done < "$GITHUB_PATH"
: > "$GITHUB_PATH"
echo "PATH=$PATH" >> "$CI_MATRIX_ENV"
"""


def add_step(
    step: Table, number: int, defaults: Mapping[str, Node], context: Context, to: Combination
) -> None:
    slot = (number,)
    try:
        try:
            env = read_env(step.get("env"), context)
        except UntranslatableError:
            if "run" in step and context.holds(step.get("if")):
                raise
            env = {}
        context = replace(context, env={**context.env, **env})
        runs = context.holds(step.get("if"))
        if not runs and _after_failure(step, context):
            to.skip(slot, step, "this step ran only after a failure, and is left out")
        elif not runs:
            to.passed_over[slot] = step
        elif "uses" in step:
            actions.use(step, slot, context, to)
        else:
            to.steps += _run(step, slot, {**defaults, **step}, env, context)
    except UntranslatableError as error:
        if actions.is_bystander(step):
            to.skip(slot, step, f"{actions.title(step)} is left out: {error}")
        else:
            to.block(step, str(error), slot)


def read_env(node: Node | None, context: Context) -> dict[str, Phrase]:
    if isinstance(node, str) and node:
        raise UntranslatableError("`env` is computed; write its variables out")
    return {
        spoken(checked((str(name),), scalars.variable)): context.phrase(value)
        for name, value in table(node).items()
    }


def minutes(node: Node, context: Context) -> Phrase:
    return checked((*context.phrase(node), "m"), scalars.duration)


def _after_failure(step: Table, context: Context) -> bool:
    try:
        return replace(context, failed=True).holds(step.get("if"))
    except UntranslatableError:
        return True


def _run(
    step: Table,
    slot: tuple[int, ...],
    keys: Mapping[str, Node],
    env: dict[str, Phrase],
    context: Context,
) -> list[Step]:
    if unknown := [key for key in step if key not in _KEYS.split()]:
        raise UntranslatableError(f"a step's `{unknown[0]}` has no counterpart")
    if "run" not in step:
        raise UntranslatableError("this step has neither `run` nor `uses`")
    shell = _shell(keys.get("shell"), context)
    run = shells.script(context.phrase(step["run"]), shell)
    if not spoken(run).strip():
        return []
    if "continue-on-error" in step and truthy(context.data(step["continue-on-error"])):
        if not shells.is_posix(shell):
            raise UntranslatableError("`continue-on-error` needs a POSIX shell")
        run = ("trap 'exit 0' EXIT  # continue-on-error\n", *run)
    made = Step(
        slot=slot,
        run=run,
        name=_name(step.get("name"), context),
        env=env,
        cwd=context.phrase(keys["working-directory"]) if "working-directory" in keys else (),
        timeout=minutes(step["timeout-minutes"], context) if "timeout-minutes" in step else (),
        always=_after_failure(step, context),
        shell=shell,
        source=step,
    )
    if "GITHUB_PATH" not in spoken(run):
        return [made]
    return [
        made,
        Step(slot=(*slot, 1), name=("Extend PATH",), run=(_EXTEND_PATH,), shell=shells.BASH),
    ]


def _name(node: Node | None, context: Context) -> Phrase:
    if node is None:
        return ()
    try:
        name = context.phrase(node)
    except UntranslatableError:
        return (text(node),)
    return name if is_known(name) else (text(node),)


def _shell(node: Node | None, context: Context) -> str:
    name = spoken(context.phrase(node)).strip() if node else ""
    if not name:
        return _SHELLS["pwsh"] if context.known.get("runner.os") == "Windows" else shells.BASH
    if name in _SHELLS:
        return _SHELLS[name]
    if not name.endswith(" {0}") or name.startswith("cmd"):
        raise UntranslatableError(f"the shell {name!r} has no counterpart; use bash or pwsh")
    return spoken(checked((name.removesuffix(" {0}"),), scalars.command))
