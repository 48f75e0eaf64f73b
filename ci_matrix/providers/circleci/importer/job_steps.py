"""Translates a job's steps for one combination, with commands inlined and conditions evaluated."""

import posixpath
import re
from collections.abc import Mapping

from ci_matrix.adopt import shells
from ci_matrix.adopt.model import (
    Combination,
    Position,
    Step,
    TextParts,
    UntranslatableError,
    to_text,
    validated,
)
from ci_matrix.adopt.nodes import as_list, as_mapping, error_at
from ci_matrix.matrix.job import DEFAULT_SHELL
from ci_matrix.matrix.reading import scalars
from ci_matrix.matrix.reading.document import Items, Node, Table
from ci_matrix.providers.circleci.importer.parameters import Scope, split_call

# Commands can call each other, so a small file could expand without limit.
MAX_DEPTH = 30
MAX_STEPS = 2000
# A job that passes without these steps has still done its work. Each has advice for its TODO.
_CHECKS_NOTHING = {
    "restore_cache": "see `cache`",
    "save_cache": "see `cache`",
    "attach_workspace": "the `artifacts` of the job's direct needs are unpacked at their own paths",
    "setup_remote_docker": "a job that calls Docker takes `image: none`",
    "store_artifacts": "see `artifacts`, which must exist",
    "add_ssh_keys": "see `secrets`",
    "codecov/upload": "see `coverage`",
}
_OUTPUT_SETTINGS = {"store_test_results": "junit", "persist_to_workspace": "artifacts"}


class StepReader:
    """Adds steps to a combination. Set `shell` and `project_folder` first, if the job does."""

    def __init__(self, commands: Mapping[str, Node], combination: Combination) -> None:
        self.shell = DEFAULT_SHELL
        self.project_folder = "~/project"  # the job's `working_directory` on CircleCI
        self._commands = commands
        self._combination = combination
        self._count = 0

    def add_all(self, steps: Node | None, scope: Scope, parent: Position) -> None:
        for index, step in enumerate(as_list(steps)):
            self._count += 1
            if len(parent) > MAX_DEPTH or self._count > MAX_STEPS:
                message = "commands call each other without end, or too often; trim them"
                raise error_at(step, message)
            position = (*parent, index)
            with self._combination.translating(step, position):
                self._add(step, scope, position)

    def _add(self, step: Node, scope: Scope, position: Position) -> None:
        step, scope, _ = scope.resolve(step)
        if isinstance(step, Items):  # a parameter of type `steps`
            self.add_all(step, scope, position)
            return
        name, details = split_call(step)
        if name in self._commands:
            command = as_mapping(self._commands[name])
            inner_scope = scope.enter(command, scope.bind(as_mapping(details)))
            self.add_all(command.get("steps"), inner_scope, position)
        elif name == "steps":
            self.add_all(details, scope, position)
        elif name in ("when", "unless") and "condition" in as_mapping(details):
            if scope.is_true(as_mapping(details)["condition"]) == (name == "when"):
                self.add_all(as_mapping(details).get("steps"), scope, position)
            else:
                self._combination.skipped_steps[position] = step
        elif name in ("run", "deploy") and details is not None:
            keys = details if isinstance(details, Table) else {"command": details}
            self._add_script(step, keys, scope, position)
        elif name in _OUTPUT_SETTINGS:
            try:
                self._add_outputs(_OUTPUT_SETTINGS[name], as_mapping(details), scope)
            except UntranslatableError as error:
                self._combination.omit_step(position, step, f"`{name}` is left out: {error}")
        elif name in _CHECKS_NOTHING:
            message = f"`{name}` is left out; {_CHECKS_NOTHING[name]}"
            self._combination.omit_step(position, step, message)
        elif name != "checkout" or "path" in as_mapping(details):  # every job gets a plain checkout
            raise UntranslatableError(f"the step {name} cannot run here; write its commands")

    def _add_script(
        self, step: Node, keys: Mapping[str, Node], scope: Scope, position: Position
    ) -> None:
        combination = self._combination
        if "command" not in keys:
            raise UntranslatableError("this step has no `command`")
        if "background" in keys and scope.is_true(keys["background"]):
            raise UntranslatableError("no step runs in the background; end its command with &")
        when = scope.text(keys["when"]) if "when" in keys else ""
        if when == "on_fail":
            message = "this step ran only after a failure, and is left out"
            combination.omit_step(position, step, message)
            return
        for key in ("no_output_timeout", "max_auto_reruns"):
            if key in keys:
                message = f"`{key}` is left out; see `timeout` and `retries`"
                combination.add_todo(keys[key].at, message)

        shell = self.shell
        if "shell" in keys:
            shell = translate_shell(scope.text(keys["shell"]))
        run = shells.with_expandable_variables(scope.interpolate(keys["command"]), shell)
        if re.search(r"\bcircleci(-agent)? (tests|step|run)\b", to_text(run)):
            raise UntranslatableError("this step calls CircleCI's own program; do without it")
        if self._mentions_project_folder(to_text(run)):
            message = f"the project is no longer in {self.project_folder}; steps start in it"
            combination.add_todo(step.at, message)

        script = Step(position=position, run=run, always=when == "always", shell=shell, source=step)
        if "name" in keys:
            script.name = scope.interpolate(keys["name"])
        script.env = scope.environment(keys.get("environment"))
        if keys.get("working_directory"):
            script.cwd = self._relative_path(keys["working_directory"], scope)
        if to_text(run).strip():
            combination.steps.append(script)

    def _mentions_project_folder(self, script: str) -> bool:
        def with_tilde(text: str) -> str:
            return re.sub(r"(\$HOME|\$\{HOME\}|/home/circleci|/root)/", "~/", text)

        is_absolute = self.project_folder.startswith(("~/", "/"))
        return is_absolute and with_tilde(self.project_folder) in with_tilde(script)

    def _add_outputs(self, setting: str, keys: Mapping[str, Node], scope: Scope) -> None:
        root = "."
        if "root" in keys:
            root = to_text(self._relative_path(keys["root"], scope))
        paths = []
        for node in as_list(keys.get("paths", keys.get("path"))):
            path = self._relative_path(node, scope)
            if posixpath.normpath(root) != ".":
                path = (f"{root.rstrip('/')}/", *path)
            if setting == "junit" and not to_text(path).endswith(".xml"):  # a folder of results
                path = (*path, "**/*.xml" if to_text(path).endswith("/") else "/**/*.xml")
            paths.append(validated(path, scalars.inner_path))
        self._combination.extend_setting(setting, paths)

    def _relative_path(self, node: Node, scope: Scope) -> TextParts:
        """The path, made relative if it starts with the project's folder."""
        parts = scope.interpolate(node)
        path = to_text(parts)
        if path == self.project_folder or path.startswith(f"{self.project_folder}/"):
            return (path.removeprefix(self.project_folder).lstrip("/") or ".",)
        if path.startswith("~"):
            raise UntranslatableError(f"{path} is outside the project")
        return parts


def translate_shell(shell: str) -> str:
    validated((shell,), scalars.command)
    powershell = re.match(r"(powershell|pwsh)\b", shell)
    if powershell:
        return f"{powershell[1]} {shells.POWERSHELL}"
    if shell.startswith("cmd"):
        raise UntranslatableError(f"the shell {shell!r} has no counterpart; use bash or pwsh")
    if shell == f"/bin/{DEFAULT_SHELL}":
        return DEFAULT_SHELL
    return shell
