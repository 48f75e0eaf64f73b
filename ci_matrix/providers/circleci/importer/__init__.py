"""Imports a CircleCI config. Each distinct way that workflows invoke a job is one combination.

`workflows` finds the invocations and their pipelines, and `parameters` evaluates `<< >>` in one of
them. `executors` and `job_steps` each translate one part of a job.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping

from ci_matrix.adopt import shells
from ci_matrix.adopt.model import Combination, ImportedConfig, ImportedJob, Project
from ci_matrix.adopt.naming import unique_name
from ci_matrix.adopt.nodes import as_list, as_mapping
from ci_matrix.adopt.values import Row, row_key
from ci_matrix.errors import Problem
from ci_matrix.matrix.reading.document import Node, Table
from ci_matrix.providers.circleci.importer.executors import EXECUTOR_KEYS, apply_executor
from ci_matrix.providers.circleci.importer.job_steps import StepReader, translate_shell
from ci_matrix.providers.circleci.importer.parameters import Argument, Scope, parameter_defaults
from ci_matrix.providers.circleci.importer.workflows import (
    BRANCH_PIPELINES,
    EXTRA_STEP_KEYS,
    Invocation,
    read_invocations,
    set_pipelines,
)

FILE_KIND = "a CircleCI config"
USUAL_PATH = ".circleci/config.yml"
USUAL_FILES: tuple[str, ...] = (USUAL_PATH,)

# The keys of a job that we translate or can safely ignore. Any other gets a TODO.
_JOB_KEYS = {*EXECUTOR_KEYS, "executor", "environment", "parameters", "steps", "description"}
_JOB_KEYS |= {"parallelism"}
_TOP_LEVEL_TODOS = {
    "parameters": "pipeline parameters keep their defaults",
    "setup": "the config that this one goes on to is not read; import that too",
}
_INVOCATION_TODOS = {
    "context": "the `context` is left out; name its variables under `secrets`",
    "serial-group": "the `serial-group` is left out",
}
# CircleCI's variables, and the shell expression that replaces each. None: there is no replacement.
_VARIABLES: dict[str, str | None] = {
    "BASH_ENV": "$(mktemp)",
    "CIRCLE_BRANCH": "$CI_MATRIX_BRANCH",
    "CIRCLE_TAG": "$CI_MATRIX_TAG",
    "CIRCLE_SHA1": "$CI_MATRIX_SHA",
    "CIRCLE_WORKING_DIRECTORY": "$PWD",
    "CIRCLE_NODE_INDEX": "0",
    "CIRCLE_NODE_TOTAL": "1",
    "CIRCLECI": None,
    "CIRCLE_BUILD_NUM": None,
    "CIRCLE_BUILD_URL": None,
    "CIRCLE_JOB": None,
    "CIRCLE_PROJECT_REPONAME": None,
    "CIRCLE_PROJECT_USERNAME": None,
    "CIRCLE_PR_NUMBER": None,
    "CIRCLE_PULL_REQUEST": None,
}


def recognises(document: Table) -> bool:
    # A config with only `jobs`, or with only orbs' jobs in `workflows`, is valid.
    return "jobs" in document or "workflows" in document


def read(document: Table, project: Project) -> ImportedConfig:
    return _Reader(document).read()


class _Reader:
    def __init__(self, document: Table) -> None:
        self._document = document
        self._jobs = as_mapping(document.get("jobs"))
        self._scope = Scope().with_values("pipeline.parameters", parameter_defaults(document))
        self._config = ImportedConfig(provider="circleci", pipelines=dict(BRANCH_PIPELINES))
        self._indexes: dict[Invocation, int] = {}  # which of its job's combinations each became

    def read(self) -> ImportedConfig:
        config = self._config
        config.notes.append(
            f"move {USUAL_PATH} away before `ci-matrix generate`, which never replaces it"
        )
        for key, _ in self._document.entries():
            if key in _TOP_LEVEL_TODOS:
                config.todos.append(Problem(key.at, _TOP_LEVEL_TODOS[key]))
        invocations = read_invocations(self._document, self._scope)
        by_job: dict[str, list[Invocation]] = defaultdict(list)
        for invocation in invocations:
            by_job[invocation.job].append(invocation)
        for name, of_job in by_job.items():
            config.jobs[name] = self._read_job(of_job)
        for invocation in invocations:
            combination = config.jobs[invocation.job].combinations[self._indexes[invocation]]
            combination.needs += [(other.job, self._indexes[other]) for other in invocation.needs]
        return config

    def _read_job(self, invocations: list[Invocation]) -> ImportedJob:
        """Invocations that differ only in when they run share one combination."""
        # The first invocation that has a matrix gives the axes.
        first = next((one for one in invocations if one.axes), invocations[0])
        defaults = parameter_defaults(as_mapping(self._jobs.get(first.job)))
        parameters = dict.fromkeys(key for one in (first, *invocations) for key in one.arguments)
        combinations: list[Combination] = []
        index_by_signature: dict[object, int] = {}
        row_counts: Counter[object] = Counter()
        for invocation in invocations:
            given = defaults | invocation.arguments
            row: Row = {key: invocation.value(given[key]) for key in parameters if key in given}
            combination = self._expand(invocation, row)
            signature = _signature(invocation, combination)
            if signature not in index_by_signature:
                row_counts[row_key(row)] += 1
                count = row_counts[row_key(row)]
                if count > 1:  # the arguments do not tell it from an earlier one, so add an axis
                    row[unique_name("use", parameters)] = str(count)
                index_by_signature[signature] = len(combinations)
                combinations.append(combination)
            self._indexes[invocation] = index_by_signature[signature]
            shared = combinations[self._indexes[invocation]]
            shared.pipelines = list(dict.fromkeys(shared.pipelines + combination.pipelines))
        return ImportedJob(
            id=first.job,
            at=self._jobs.get(first.job, first.entry).at,
            axes={key: list(map(first.value, nodes)) for key, nodes in first.axes.items()},
            combinations=combinations,
        )

    def _expand(self, invocation: Invocation, row: Row) -> Combination:
        combination = Combination(values=row)
        set_pipelines(invocation, self._scope, self._config, combination)
        keys = invocation.keys
        for key, message in _INVOCATION_TODOS.items():
            if key in keys:
                combination.add_todo(keys[key].at, message)
        if any(isinstance(item, Table) for item in as_list(keys.get("requires"))):  # {job: status}
            message = "the job now runs only if all that it needs pass"
            combination.add_todo(keys["requires"].at, message)
        if keys.get("type") == "approval":
            message = "no job waits for approval; use a pipeline with `on: manual`"
            combination.add_failing_step(invocation.entry, message)
        elif invocation.job not in self._jobs:
            message = f"the job {invocation.job} is an orb's; write its steps"
            combination.add_failing_step(invocation.entry, message)
        else:
            self._read_definition(invocation, as_mapping(self._jobs[invocation.job]), combination)
        return combination

    def _read_definition(
        self, invocation: Invocation, job: Mapping[str, Node], combination: Combination
    ) -> None:
        arguments = {}
        for name, node in parameter_defaults(job).items():
            arguments[name] = Argument(node, self._scope, name)
        for name, node in invocation.arguments.items():
            arguments[name] = Argument(node, invocation.scope, name)
        scope = self._scope.enter(job, arguments)
        for key, value in job.items():
            if key not in _JOB_KEYS:
                combination.add_todo(value.at, f"the job's `{key}` is left out")
        if job.get("parallelism", "1") != "1":
            message = "only one shard would run; give the job an axis of them"
            combination.add_failing_step(job["parallelism"], message)

        executors = as_mapping(self._document.get("executors"))
        keys = apply_executor(job, scope, executors, self._config, combination)
        steps = StepReader(as_mapping(self._document.get("commands")), combination)
        if "shell" in keys:
            with combination.translating(keys["shell"].node):
                steps.shell = translate_shell(keys["shell"].text())
        if "working_directory" in keys:
            with combination.translating(keys["working_directory"].node):
                steps.project_folder = keys["working_directory"].text().rstrip("/")
        steps.add_all(invocation.keys.get("pre-steps"), invocation.scope, (0,))
        steps.add_all(job.get("steps"), scope, (1,))
        steps.add_all(invocation.keys.get("post-steps"), invocation.scope, (2,))
        shells.adapt_scripts(combination, _VARIABLES)


def _signature(invocation: Invocation, combination: Combination) -> object:
    """Equal for invocations of a job that do the same work after the same jobs."""
    todos = [step.todo.message for step in combination.steps if step.todo]
    extra_steps = [invocation.keys.get(key) for key in EXTRA_STEP_KEYS]
    return row_key(combination.values), str((invocation.required_names(), todos, extra_steps))
