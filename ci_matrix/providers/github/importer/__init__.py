"""Imports a GitHub workflow, expanding each job for each combination of its matrix.

`strategy` finds the combinations, and `context` evaluates `${{ }}` in one of them. `pipelines`,
`runners`, `job_steps` and `actions` each translate one part of the workflow.
"""

import re
from dataclasses import replace

from ci_matrix.adopt import shells
from ci_matrix.adopt.model import Combination, ImportedConfig, ImportedJob, Project
from ci_matrix.adopt.nodes import as_list, as_mapping, as_text, error_at
from ci_matrix.adopt.values import Row
from ci_matrix.errors import Problem, suggest
from ci_matrix.matrix.reading.document import Node, Table, Text
from ci_matrix.providers.github.importer.context import Context
from ci_matrix.providers.github.importer.functions import truthy
from ci_matrix.providers.github.importer.job_steps import add_step, read_env, read_timeout
from ci_matrix.providers.github.importer.pipelines import apply_job_condition, read_triggers
from ci_matrix.providers.github.importer.runners import set_container, set_runner
from ci_matrix.providers.github.importer.strategy import Strategy, read_strategy

FILE_KIND = "a GitHub workflow"
USUAL_PATH = ".github/workflows/ci.yml"
USUAL_FILES: tuple[str, ...] = (".github/workflows/*.yml", ".github/workflows/*.yaml")

# The keys that we translate or can safely ignore. Any other gets a TODO.
_WORKFLOW_KEYS = {"name", "run-name", "on", "env", "defaults", "jobs"}
_JOB_KEYS = {"name", "needs", "if", "strategy", "runs-on", "container", "env", "defaults", "steps"}
_JOB_KEYS |= {"timeout-minutes", "continue-on-error", "uses", "with", "secrets", "services"}
# GitHub's variables, and the shell expression that replaces each. None: there is no replacement.
_VARIABLES: dict[str, str | None] = {
    "GITHUB_WORKSPACE": "$PWD",
    "GITHUB_ENV": "$CI_MATRIX_ENV",
    "GITHUB_PATH": "$(mktemp)",
    "GITHUB_OUTPUT": "$(mktemp)",
    "GITHUB_STEP_SUMMARY": "$(mktemp)",
    "GITHUB_SHA": "$CI_MATRIX_SHA",
    "GITHUB_REF_NAME": "${CI_MATRIX_TAG:-$CI_MATRIX_BRANCH}",
    "RUNNER_TEMP": "$(mktemp -d)",
    "RUNNER_WORKSPACE": "$(mktemp -d)",
    "GITHUB_ACTIONS": None,
    "GITHUB_ACTOR": None,
    "GITHUB_BASE_REF": None,
    "GITHUB_EVENT_NAME": None,
    "GITHUB_EVENT_PATH": None,
    "GITHUB_HEAD_REF": None,
    "GITHUB_JOB": None,
    "GITHUB_REF": None,
    "GITHUB_REPOSITORY": None,
    "GITHUB_RUN_ID": None,
    "GITHUB_RUN_NUMBER": None,
    "RUNNER_ARCH": None,
    "RUNNER_TOOL_CACHE": None,
}


def recognises(document: Table) -> bool:
    if "jobs" not in document:
        return False
    jobs = [job for job in as_mapping(document["jobs"]).values() if isinstance(job, Table)]
    return "on" in document or any(job.keys() & {"runs-on", "uses"} for job in jobs)


def read(document: Table, project: Project) -> ImportedConfig:
    config = ImportedConfig(provider="github")
    read_triggers(document.get("on"), config)
    for key, _ in document.entries():
        if key not in _WORKFLOW_KEYS:
            config.todos.append(Problem(key.at, f"the workflow's `{key}` is left out"))
    jobs = as_mapping(document["jobs"])
    for name, job in jobs.items():
        if not isinstance(job, Table):
            raise error_at(job, f"the job {name!r} is no mapping; correct it and import again")
        strategy = read_strategy(job.get("strategy"))
        combinations = [_expand(document, job, strategy, row, config) for row in strategy.rows]
        config.jobs[name] = ImportedJob(
            id=str(name), at=job.at, axes=strategy.axes, combinations=combinations
        )
    _link_needs(jobs, config)
    return config


def _link_needs(jobs: dict[str, Node], config: ImportedConfig) -> None:
    """On GitHub, a job waits for every combination of each job that it needs."""
    ids = {name.lower(): name for name in jobs}
    for name, job in jobs.items():
        for need in map(as_text, as_list(as_mapping(job).get("needs"))):
            if need.lower() not in ids:
                message = f"`needs` names {need!r}, which is no job{suggest(need, jobs)}"
                raise error_at(need, message)
            other = config.jobs[ids[need.lower()]]
            for combination in config.jobs[name].combinations:
                combination.needs += [(other.id, index) for index in range(len(other.combinations))]


def _expand(
    workflow: Table, job: Table, strategy: Strategy, row: Row, config: ImportedConfig
) -> Combination:
    """The job as it runs for one row of its matrix."""
    combination = Combination(values=row, pipelines=list(config.pipelines))
    context = Context(known={"matrix": row})
    if strategy.untranslatable:
        combination.add_failing_step(job["strategy"], strategy.untranslatable)
        # The row may lack keys, and those must count as unknown, not as empty.
        context = Context(known={f"matrix.{key.lower()}": value for key, value in row.items()})
    for todo in strategy.todos:
        combination.add_todo(job["strategy"].at, todo)
    _mark_unsupported_keys(job, combination)
    if "if" in job:
        apply_job_condition(job["if"], config, combination)
    context = _read_settings(workflow, job, context, config, combination)
    _read_steps(workflow, job, context, combination)
    runner_os = str(context.known.get("runner.os", ""))
    shells.adapt_scripts(combination, _VARIABLES | {"RUNNER_OS": runner_os})
    return combination


def _mark_unsupported_keys(job: Table, combination: Combination) -> None:
    for key, _ in job.entries():
        if key not in _JOB_KEYS:
            combination.add_todo(key.at, f"the job's `{key}` is left out")
    if "environment" in job:
        message = "an environment guarded this job, and nothing does now"
        combination.add_failing_step(job["environment"], message)
    if "services" in job:
        message = "no service container is started; start these in a step"
        combination.add_failing_step(job["services"], message)
    if "uses" in job:
        message = f"this job calls {job['uses']}; import that workflow, and copy its jobs"
        combination.add_failing_step(job, message)


def _read_settings(
    workflow: Table, job: Table, context: Context, config: ImportedConfig, combination: Combination
) -> Context:
    """Returns the context for the job's steps, which also knows `runner.os` and `env`."""
    if "runs-on" in job:
        with combination.translating(job["runs-on"]):
            system = set_runner(job["runs-on"], context, config, combination)
            context = context.with_known({"runner.os": system})
    for level in (workflow, job):
        if "env" in level:
            _add_env(level["env"], context, combination)
    if "container" in job:
        with combination.translating(job["container"]):
            set_container(job["container"], context, combination)
    if "timeout-minutes" in job:
        with combination.translating(job["timeout-minutes"]):
            combination.settings["timeout"] = read_timeout(job["timeout-minutes"], context)
    if "continue-on-error" in job:
        with combination.translating(job["continue-on-error"]):
            combination.unstable = truthy(context.data(job["continue-on-error"]))
    return replace(context, env=dict(combination.env))


def _add_env(env: Node, context: Context, combination: Combination) -> None:
    if not isinstance(env, Table):
        with combination.translating(env):
            combination.env |= read_env(env, context)
        return
    for name, value in env.items():  # one by one, so that one bad variable does not lose the rest
        with combination.translating(value):
            combination.env |= read_env(Table({name: value}), context)


def _read_steps(workflow: Table, job: Table, context: Context, combination: Combination) -> None:
    defaults: dict[str, Node] = {}
    for level in (workflow, job):
        defaults |= as_mapping(as_mapping(level.get("defaults")).get("run"))
    if "container" in job and "image" in combination.settings:
        defaults.setdefault("shell", Text.of("sh", job.at))  # GitHub's default in a container
    for index, step in enumerate(as_list(job.get("steps"))):
        if not isinstance(step, Table):
            raise error_at(step, "a step is a mapping with `run` or `uses`; correct it")
        add_step(step, (index,), defaults, context, combination)
        script = str(step.get("run"))
        if "GITHUB_ENV" in script:
            # The script may change any variable that it names, so we no longer know their values.
            named = set(re.findall(r"\w+", script))
            unchanged = {name: value for name, value in context.env.items() if name not in named}
            context = replace(context, env=unchanged)
