"""A config's jobs. A job's combinations are the different uses that its workflows make of it."""

from collections import Counter, defaultdict
from collections.abc import Mapping

from ci_matrix.adopt import shells
from ci_matrix.adopt.data import Row, identity, items, mistake, table
from ci_matrix.adopt.model import Combination, Source, SourceJob
from ci_matrix.adopt.naming import unused
from ci_matrix.errors import Problem, suggest
from ci_matrix.matrix.job import DEFAULT_SHELL
from ci_matrix.matrix.reading.document import Node, Table, Text
from ci_matrix.providers.circleci.importer import executors
from ci_matrix.providers.circleci.importer.filters import PIPELINES, pipelines_of
from ci_matrix.providers.circleci.importer.scope import Argument, Scope, defaults_of
from ci_matrix.providers.circleci.importer.steps import Steps, shell_of
from ci_matrix.providers.circleci.importer.uses import AROUND, Use, uses_of

_JOB_KEYS = {*executors.KEYS, "executor", "environment", "parameters", "steps", "description"}
_JOB_KEYS |= {"parallelism"}
_TODOS = {
    "parameters": "pipeline parameters keep their defaults",
    "setup": "the config that this one goes on to is not read; import that too",
}
_UNSET = "BUILD_NUM BUILD_URL JOB PROJECT_REPONAME PROJECT_USERNAME PR_NUMBER PULL_REQUEST"
_STAND_INS: dict[str, str | None] = {
    "BASH_ENV": "$(mktemp)",
    "CIRCLE_BRANCH": "$CI_MATRIX_BRANCH",
    "CIRCLE_TAG": "$CI_MATRIX_TAG",
    "CIRCLE_SHA1": "$CI_MATRIX_SHA",
    "CIRCLE_WORKING_DIRECTORY": "$PWD",
    "CIRCLE_NODE_INDEX": "0",
    "CIRCLE_NODE_TOTAL": "1",
    "CIRCLECI": None,
    **{f"CIRCLE_{name}": None for name in _UNSET.split()},
}


class Config:
    def __init__(self, top: Table) -> None:
        self._top = top
        self._jobs = table(top.get("jobs"))
        self._scope = Scope().having("pipeline.parameters", defaults_of(top))
        self.source = Source(provider="circleci", pipelines=dict(PIPELINES))
        self.source.todos += [Problem(k.at, _TODOS[k]) for k, _ in top.entries() if k in _TODOS]
        self._workflows: dict[Use, Mapping[str, Node]] = {}
        self._requires: dict[Use, list[Use]] = {}
        self._read_workflows()
        by_job: dict[str, list[Use]] = defaultdict(list)
        for use in self._workflows:
            by_job[use.job].append(use)
        self._numbers: dict[Use, int] = {}
        for uses in by_job.values():
            self._add_job(uses)
        for use, others in self._requires.items():
            combination = self.source.jobs[use.job].combinations[self._numbers[use]]
            combination.needs += [(other.job, self._numbers[other]) for other in others]

    def _read_workflows(self) -> None:
        written = table(self._top.get("workflows"))
        for workflow in (table(one) for name, one in written.items() if name != "version"):
            entries = items(workflow.get("jobs"))
            uses = [use for entry in entries for use in uses_of(entry, self._scope)]
            self._workflows |= dict.fromkeys(uses, workflow)
            named = defaultdict(list)
            for use in uses:
                for name in dict.fromkeys(use.names):
                    named[name].append(use)
            for use in uses:
                for name in (name for name in use.requires() if name not in named):
                    message = f"`requires` names {name!r}, which is no job{suggest(name, named)}"
                    raise mistake(use.keys["requires"], message)
                self._requires[use] = [other for name in use.requires() for other in named[name]]
        used = {use.job for use in self._workflows}
        for name in (Text.of(name, job.at) for name, job in self._jobs.items()):
            if name not in used:
                # With no workflow, CircleCI runs the job `build`.
                runs = name == "build" and not written
                idle: dict[str, Node] = {} if runs else {"when": Text.of("false", name.at, True)}
                self._workflows[next(uses_of(name, self._scope))] = idle

    def _add_job(self, uses: list[Use]) -> None:
        first = next((use for use in uses if use.product), uses[0])
        defaults = defaults_of(table(self._jobs.get(first.job)))
        keys = dict.fromkeys(key for use in (first, *uses) for key in use.arguments)
        combinations: list[Combination] = []
        numbers: dict[object, int] = {}
        seen: Counter[object] = Counter()
        for use in uses:
            given = defaults | use.arguments
            row: Row = {key: use.value(given[key]) for key in keys if key in given}
            made = self._combination(use, row)
            todos = [step.todo.message for step in made.steps if step.todo]
            manner = identity(row), str((use.requires(), todos, *map(use.keys.get, AROUND)))
            if manner not in numbers:
                seen[identity(row)] += 1
                if (count := seen[identity(row)]) > 1:  # the same parameters, used otherwise
                    row[unused("use", keys)] = str(count)
                numbers[manner] = len(combinations)
                combinations.append(made)
            self._numbers[use] = numbers[manner]
            kept = combinations[numbers[manner]]
            kept.pipelines = list(dict.fromkeys(kept.pipelines + made.pipelines))
        self.source.jobs[first.job] = SourceJob(
            id=first.job,
            at=self._jobs.get(first.job, first.entry).at,
            product={key: list(map(first.value, nodes)) for key, nodes in first.product.items()},
            combinations=combinations,
        )

    def _combination(self, use: Use, row: Row) -> Combination:
        made = Combination(values=row, pipelines=list(PIPELINES))
        workflow = self._workflows[use]
        with made.blocking(use.keys.get("filters", use.entry)):
            made.pipelines = pipelines_of(workflow, use.keys.get("filters"), self.source, made)
        for key in (key for key in ("when", "unless") if key in workflow):
            with made.blocking(workflow[key]):
                if self._scope.holds(workflow[key]) != (key == "when"):
                    made.pipelines = []
        for key in (key for key in ("context", "serial-group") if key in use.keys):
            advice = "; name its variables under `secrets`" if key == "context" else ""
            made.remark(use.keys[key].at, f"the `{key}` is left out{advice}")
        if any(isinstance(item, Table) for item in items(use.keys.get("requires"))):
            made.remark(use.keys["requires"].at, "the job now runs only if all that it needs pass")
        if use.keys.get("type") == "approval":
            made.block(use.entry, "no job waits for approval; use a pipeline with `on: manual`")
        elif use.job not in self._jobs:
            made.block(use.entry, f"the job {use.job} is an orb's; write its steps")
        else:
            self._fill(made, use, table(self._jobs[use.job]))
        return made

    def _fill(self, made: Combination, use: Use, job: Mapping[str, Node]) -> None:
        given = {name: Argument(node, use.scope, name) for name, node in use.arguments.items()}
        defaults = {n: Argument(node, self._scope, n) for n, node in defaults_of(job).items()}
        scope = self._scope.entering(job, defaults | given)
        for key in (key for key in job if key not in _JOB_KEYS):
            made.remark(job[key].at, f"the job's `{key}` is left out")
        if job.get("parallelism", "1") != "1":
            made.block(job["parallelism"], "only one shard would run; give the job an axis of them")
        keys = executors.executor_keys(job, scope, table(self._top.get("executors")), made)
        executors.set_machine(keys, self.source, made)
        commands = table(self._top.get("commands"))
        steps = Steps(commands=commands, shell=DEFAULT_SHELL, home="~/project", to=made)
        if shell := keys.get("shell"):
            with made.blocking(shell.node):
                steps.shell = shell_of(shell.scope.word(shell.node))
        if home := keys.get("working_directory"):
            with made.blocking(home.node):
                steps.home = home.scope.word(home.node).rstrip("/")
        steps.add(use.keys.get("pre-steps"), use.scope, (0,))
        steps.add(job.get("steps"), scope, (1,))
        steps.add(use.keys.get("post-steps"), use.scope, (2,))
        shells.finish(made, _STAND_INS)
