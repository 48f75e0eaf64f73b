"""A job's steps in one combination, with commands and conditions written out."""

import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass

from ci_matrix.adopt import shells
from ci_matrix.adopt.data import items, mistake, table
from ci_matrix.adopt.model import Combination, Phrase, Step, UntranslatableError, checked, spoken
from ci_matrix.matrix.job import DEFAULT_SHELL
from ci_matrix.matrix.reading import scalars
from ci_matrix.matrix.reading.document import Items, Node, Table
from ci_matrix.providers.circleci.importer.executors import read_environment
from ci_matrix.providers.circleci.importer.scope import Scope
from ci_matrix.providers.circleci.importer.uses import call_of

MAX_DEPTH = 30
MAX_STEPS = 2000
_BYSTANDERS = {
    "restore_cache": "see `cache`",
    "save_cache": "see `cache`",
    "attach_workspace": "the `artifacts` of the job's direct needs are unpacked at their own paths",
    "setup_remote_docker": "a job that calls Docker takes `image: none`",
    "store_artifacts": "see `artifacts`, which must exist",
    "add_ssh_keys": "see `secrets`",
    "codecov/upload": "see `coverage`",
}


@dataclass(kw_only=True)
class Steps:
    commands: Mapping[str, Node]
    shell: str
    home: str  # the job's working directory, where the project is
    to: Combination
    _count: int = 0

    def add(self, steps: Node | None, scope: Scope, slot: tuple[int, ...]) -> None:
        for number, step in enumerate(items(steps)):
            self._count += 1
            if len(slot) > MAX_DEPTH or self._count > MAX_STEPS:
                raise mistake(step, "commands call each other without end, or too often; trim them")
            with self.to.blocking(step, (*slot, number)):
                self._add(step, scope, (*slot, number))

    def _add(self, step: Node, scope: Scope, slot: tuple[int, ...]) -> None:
        step, scope, _ = scope.resolve(step)
        if isinstance(step, Items):
            self.add(step, scope, slot)
            return
        name, details = call_of(step)
        if name in self.commands:
            command = table(self.commands[name])
            self.add(command.get("steps"), scope.entering(command, scope.passing(details)), slot)
        elif name == "steps":
            self.add(details, scope, slot)
        elif name in ("when", "unless") and "condition" in table(details):
            if scope.holds(table(details)["condition"]) == (name == "when"):
                self.add(table(details).get("steps"), scope, slot)
            else:
                self.to.passed_over[slot] = step
        elif name in ("run", "deploy") and details is not None:
            keys = details if isinstance(details, Table) else {"command": details}
            self._run(step, keys, scope, slot)
        elif name in ("store_test_results", "persist_to_workspace"):
            try:
                self._keep(name, table(details), scope)
            except UntranslatableError as error:
                self.to.skip(slot, step, f"`{name}` is left out: {error}")
        elif name in _BYSTANDERS:
            self.to.skip(slot, step, f"`{name}` is left out; {_BYSTANDERS[name]}")
        elif name != "checkout" or "path" in table(details):
            raise UntranslatableError(f"the step {name} cannot run here; write its commands")

    def _run(
        self, step: Node, keys: Mapping[str, Node], scope: Scope, slot: tuple[int, ...]
    ) -> None:
        if "command" not in keys:
            raise UntranslatableError("this step has no `command`")
        if "background" in keys and scope.holds(keys["background"]):
            raise UntranslatableError("no step runs in the background; end its command with &")
        when = scope.word(keys["when"]) if "when" in keys else ""
        if when == "on_fail":
            self.to.skip(slot, step, "this step ran only after a failure, and is left out")
            return
        for key in (key for key in ("no_output_timeout", "max_auto_reruns") if key in keys):
            self.to.remark(keys[key].at, f"`{key}` is left out; see `timeout` and `retries`")
        shell = shell_of(scope.word(keys["shell"])) if "shell" in keys else self.shell
        run = shells.script(scope.phrase(keys["command"]), shell)
        if re.search(r"\bcircleci(-agent)? (tests|step|run)\b", spoken(run)):
            raise UntranslatableError("this step calls CircleCI's own program; do without it")
        if self.home.startswith(("~/", "/")) and _from_home(self.home) in _from_home(spoken(run)):
            self.to.remark(step.at, f"the project is no longer in {self.home}; steps start in it")
        folder = keys.get("working_directory")
        made = Step(
            slot=slot,
            run=run,
            name=scope.phrase(keys["name"]) if "name" in keys else (),
            env=dict(read_environment(keys.get("environment"), scope)),
            cwd=self._inside(scope.phrase(folder)) if folder else (),
            always=when == "always",
            shell=shell,
            source=step,
        )
        self.to.steps += [made] if spoken(run).strip() else []

    def _keep(self, name: str, keys: Mapping[str, Node], scope: Scope) -> None:
        root = spoken(self._inside(scope.phrase(keys["root"]))) if "root" in keys else "."
        found = []
        for node in items(keys.get("paths", keys.get("path"))):
            path = self._inside(scope.phrase(node))
            if posixpath.normpath(root) != ".":
                path = (f"{root.rstrip('/')}/", *path)
            if name == "store_test_results" and not spoken(path).endswith(".xml"):
                path = (*path, "**/*.xml" if spoken(path).endswith("/") else "/**/*.xml")
            found.append(checked(path, scalars.inner_path))
        self.to.extend("junit" if name == "store_test_results" else "artifacts", found)

    def _inside(self, path: Phrase) -> Phrase:
        """A path from the project's root, if it starts at the job's working directory."""
        whole = spoken(path)
        if whole == self.home or whole.startswith(f"{self.home}/"):
            return (whole.removeprefix(self.home).lstrip("/") or ".",)
        if whole.startswith("~"):
            raise UntranslatableError(f"{whole} is outside the project")
        return path


def _from_home(text: str) -> str:
    return re.sub(r"(\$HOME|\$\{HOME\}|/home/circleci|/root)/", "~/", text)


def shell_of(written: str) -> str:
    checked((written,), scalars.command)
    if found := re.match(r"(powershell|pwsh)\b", written):
        return f"{found[1]} {shells.POWERSHELL}"
    if written.startswith("cmd"):
        raise UntranslatableError(f"the shell {written!r} has no counterpart; use bash or pwsh")
    return DEFAULT_SHELL if written == f"/bin/{DEFAULT_SHELL}" else written
