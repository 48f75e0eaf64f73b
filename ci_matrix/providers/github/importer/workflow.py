"""A workflow's jobs."""

import re
from dataclasses import replace

from ci_matrix.adopt import shells
from ci_matrix.adopt.data import Row, items, mistake, table, text
from ci_matrix.adopt.model import Combination, Source, SourceJob
from ci_matrix.errors import Problem, suggest
from ci_matrix.matrix.reading.document import Node, Table, Text
from ci_matrix.providers.github.importer import machines
from ci_matrix.providers.github.importer.conditions import choose_pipelines
from ci_matrix.providers.github.importer.context import Context
from ci_matrix.providers.github.importer.functions import truthy
from ci_matrix.providers.github.importer.steps import add_step, minutes, read_env
from ci_matrix.providers.github.importer.strategy import Strategy, read_strategy
from ci_matrix.providers.github.importer.triggers import read_triggers

_FILE_KEYS = {"name", "run-name", "on", "env", "defaults", "jobs"}
_JOB_KEYS = {"name", "needs", "if", "strategy", "runs-on", "container", "env", "defaults", "steps"}
_JOB_KEYS |= {"timeout-minutes", "continue-on-error", "uses", "with", "secrets", "services"}
_UNSET = (
    "ACTIONS ACTOR BASE_REF EVENT_NAME EVENT_PATH HEAD_REF JOB REF REPOSITORY RUN_ID RUN_NUMBER"
)
_STAND_INS: dict[str, str | None] = {
    "GITHUB_WORKSPACE": "$PWD",
    "GITHUB_ENV": "$CI_MATRIX_ENV",
    "GITHUB_PATH": "$(mktemp)",
    "GITHUB_OUTPUT": "$(mktemp)",
    "GITHUB_STEP_SUMMARY": "$(mktemp)",
    "GITHUB_SHA": "$CI_MATRIX_SHA",
    "GITHUB_REF_NAME": "${CI_MATRIX_TAG:-$CI_MATRIX_BRANCH}",
    "RUNNER_TEMP": "$(mktemp -d)",
    "RUNNER_WORKSPACE": "$(mktemp -d)",
    **{f"GITHUB_{name}": None for name in _UNSET.split()},
    "RUNNER_ARCH": None,
    "RUNNER_TOOL_CACHE": None,
}


def read_workflow(top: Table) -> Source:
    source = Source(provider="github")
    read_triggers(top.get("on"), source)
    for key in (key for key, _ in top.entries() if key not in _FILE_KEYS):
        source.todos.append(Problem(key.at, f"the workflow's `{key}` is left out"))
    jobs = table(top["jobs"])
    for name, job in jobs.items():
        if not isinstance(job, Table):
            raise mistake(job, f"the job {name!r} is no mapping; correct it and import again")
        strategy = read_strategy(job.get("strategy"))
        combinations = [_combination(top, job, strategy, row, source) for row in strategy.rows]
        source.jobs[name] = SourceJob(
            id=str(name), at=job.at, product=strategy.product, combinations=combinations
        )
    ids = {name.lower(): name for name in jobs}
    for name, job in jobs.items():
        for need in map(text, items(table(job).get("needs"))):
            if need.lower() not in ids:
                raise mistake(need, f"`needs` names {need!r}, which is no job{suggest(need, jobs)}")
            other = source.jobs[ids[need.lower()]]
            for combination in source.jobs[name].combinations:
                combination.needs += [(other.id, n) for n in range(len(other.combinations))]
    return source


def _combination(
    top: Table, job: Table, strategy: Strategy, row: Row, source: Source
) -> Combination:
    made = Combination(values=row, pipelines=list(source.pipelines))
    partly = {f"matrix.{key.lower()}": value for key, value in row.items()}
    context = Context(known=partly if strategy.unknown else {"matrix": row})
    if strategy.unknown:
        made.block(job["strategy"], strategy.unknown)
    for remark in strategy.remarks:
        made.remark(job["strategy"].at, remark)
    for key in (key for key, _ in job.entries() if key not in _JOB_KEYS):
        made.remark(key.at, f"the job's `{key}` is left out")
    if "environment" in job:
        made.block(job["environment"], "an environment guarded this job, and nothing does now")
    if "services" in job:
        made.block(job["services"], "no service container is started; start these in a step")
    if "uses" in job:
        made.block(job, f"this job calls {job['uses']}; import that workflow, and copy its jobs")
    if "if" in job:
        choose_pipelines(job["if"], source, made)
    context = _settings(top, job, context, source, made)
    defaults = _defaults(top) | _defaults(job)
    if "container" in job and "image" in made.settings:
        defaults.setdefault("shell", Text.of("sh", job.at))
    for number, step in enumerate(items(job.get("steps"))):
        if not isinstance(step, Table):
            raise mistake(step, "a step is a mapping with `run` or `uses`; correct it")
        add_step(step, number, defaults, context, made)
        if "GITHUB_ENV" in (script := str(step.get("run"))):  # it may change these
            words = set(re.findall(r"\w+", script))
            context = replace(context, env={k: v for k, v in context.env.items() if k not in words})
    shells.finish(made, _STAND_INS | {"RUNNER_OS": str(context.known.get("runner.os", ""))})
    return made


def _settings(top: Table, job: Table, context: Context, source: Source, to: Combination) -> Context:
    """Returns the context of the job's steps."""
    if "runs-on" in job:
        with to.blocking(job["runs-on"]):
            system = machines.set_runner(job["runs-on"], context, source, to)
            context = context.knowing({"runner.os": system})
    for node in (part["env"] for part in (top, job) if "env" in part):
        for name, value in node.items() if isinstance(node, Table) else [("", node)]:
            with to.blocking(value):
                to.env |= read_env(Table({name: value}) if name else value, context)
    if "container" in job:
        with to.blocking(job["container"]):
            machines.set_container(job["container"], context, to)
    if "timeout-minutes" in job:
        with to.blocking(job["timeout-minutes"]):
            to.settings["timeout"] = minutes(job["timeout-minutes"], context)
    if "continue-on-error" in job:
        with to.blocking(job["continue-on-error"]):
            to.unstable = truthy(context.data(job["continue-on-error"]))
    return replace(context, env=dict(to.env))


def _defaults(part: Table) -> dict[str, Node]:
    return table(table(part.get("defaults")).get("run"))
