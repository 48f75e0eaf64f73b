"""A pipeline's job graph, for any provider: all that it may run, and what waits for what."""

from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from ci_matrix.errors import BadFileError, Problem, abridge
from ci_matrix.matrix.decide import Cause, Situation, decide
from ci_matrix.matrix.job import Job
from ci_matrix.matrix.plan import Pipeline, Plan
from ci_matrix.providers import registry
from ci_matrix.records import job_names

MAX_NAME = 200  # with its prefix and suffix, a name must fit in an artifact's and a file's


class Node(Struct, frozen=True, kw_only=True):
    """A job, and the jobs of its pipeline that it waits for."""

    job: Job
    needs: tuple[str, ...]  # these must pass
    after: tuple[str, ...]  # these must only end
    on_every_branch: bool  # else only where an `except-branches` applies


class Graph(Struct, frozen=True, kw_only=True):
    """Every job that a pipeline may run on one provider, on any branch and for any change."""

    situation: Situation
    pipeline: Pipeline
    nodes: Mapping[str, Node]  # in the plan's order
    left_out: tuple[Job, ...]  # because their runner is `none`

    @property
    def plan_job(self) -> str:
        return job_names.plan_name(self.pipeline.name)

    @property
    def gate(self) -> str:
        return job_names.gate_name(self.pipeline.name)


def graphs(plan: Plan, provider: str) -> list[Graph]:
    """One for each pipeline. Raises BadFileError if a job has nowhere to run."""
    found = [_graph(plan, pipeline, provider) for pipeline in plan.pipelines.values()]
    jobs = {name: node.job for graph in found for name, node in graph.nodes.items()}
    problems = {}  # by location, since many jobs share one setting
    for job in jobs.values():
        problem = _why_unrunnable(plan, job, provider)
        if problem:
            problems[problem.at] = problem
    if problems:
        raise BadFileError(problems.values())
    return found


def _graph(plan: Plan, pipeline: Pipeline, provider: str) -> Graph:
    situation = Situation(pipeline=pipeline, provider=provider)
    usual = on_any_branch = decide(plan, situation)
    if plan.disabled.depends_on_branch:
        on_any_branch = decide(plan, replace(situation, any_branch=True))
    nodes = {
        name: Node(
            job=plan.jobs[name], needs=d.needs, after=d.after, on_every_branch=usual[name].runs
        )
        for name, d in on_any_branch.items()
        if d.runs
    }
    left_out = tuple(
        plan.jobs[name] for name, d in on_any_branch.items() if d.cause is Cause.RUNNER
    )
    return Graph(situation=situation, pipeline=pipeline, nodes=nodes, left_out=left_out)


def _why_unrunnable(plan: Plan, job: Job, provider: str) -> Problem | None:
    if job.runner not in plan.runners:
        targets = (
            f"{name}: {registry.get(name).example_runner(job.runner)}" for name in plan.providers
        )
        example = f"{job.runner}: {{{', '.join(targets)}}}"
        return Problem(
            job.origin("gpu"), f"{job.name} has no runner; under `runners`, add {example}"
        )
    runner = plan.runners[job.runner]
    if provider not in runner.targets:
        advice = f"add one, or `{provider}: none` to leave its jobs out there"
        return Problem(runner.at, f"runner {job.runner!r} has no target on {provider}; {advice}")
    if len(job.name) > MAX_NAME:
        return Problem(job.at, f"{job.name} is over {MAX_NAME} characters long; shorten the name")
    return None


def left_out_notes(found: list[Graph], provider: str) -> list[str]:
    names = dict.fromkeys(job.name for graph in found for job in graph.left_out)
    if not names:
        return []
    return [f"{provider} does not run {abridge(names)}: the runner is `none`"]
