"""GitHub Actions: a workflow for each pipeline, and two small actions that they share."""

import math
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ci_matrix.errors import BadFileError, Problem, abridge
from ci_matrix.matrix.job import Checkout, Job
from ci_matrix.matrix.plan import Pipeline, Plan, Trigger
from ci_matrix.matrix.reading.grammar import GITHUB_DEFAULT_LABEL
from ci_matrix.providers.github import pull_workflows
from ci_matrix.providers.graph import Graph, Node
from ci_matrix.providers.identifiers import identifiers, short_identifiers
from ci_matrix.providers.provider import Rendering, check_size
from ci_matrix.providers.templating import Templates

ACTIONS = {
    "checkout": "actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1",
    "upload": "actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0",
    "download": "actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1",
    "cache": "actions/cache@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5",
}
MAX_FILE = 512_000
MAX_EXPRESSION = 21_000
MAX_VARIABLE = 128_000  # Linux starts no process with a longer one
HOSTED_MINUTES = 360
MAX_MINUTES = 5 * 24 * 60
SETUP_MINUTES = 60  # on top of a job's own timeout, for installing and for its image


class WorkflowJob(NamedTuple):
    """A job's values, ready to stand in YAML."""

    id: str
    name: str
    needs: str
    condition: str
    runs_on: str
    minutes: int
    unstable: bool
    secrets: tuple[str, ...]
    steps: str  # the anchor of a list of steps that jobs share
    checkout: Mapping[str, object]  # given only to the job that first uses that anchor


def render(plan: Plan, graphs: list[Graph], templates: Templates) -> Rendering:
    rendering = Rendering(notes=list(_notes(plan, graphs)))
    for graph in graphs:
        path = f".github/workflows/ci-matrix-{graph.pipeline.name}.yml"
        text = _workflow(plan, graph, identifiers(graph.nodes, ("plan", "gate")), templates)
        if len(text.encode()) > MAX_FILE:  # ids then give way, since checks go by name
            text = _workflow(plan, graph, short_identifiers(graph.nodes), templates)
        rendering.files[path] = text
        advice = "give it a `cover`, or split it in two with `when`"
        check_size(
            text, MAX_FILE, f"{path}, with {len(graph.nodes):,} jobs,", advice, graph.pipeline.at
        )
    for folder, template in (("ci-matrix", "job"), ("ci-matrix-install", "install")):
        text = templates.render(f"github/{template}.yml.j2", actions=ACTIONS)
        rendering.files[f".github/actions/{folder}/action.yml"] = text
    rendering.files |= pull_workflows.workflows(plan, templates, ACTIONS)
    return rendering


def _workflow(plan: Plan, graph: Graph, ids: Mapping[str, str], templates: Templates) -> str:
    pipeline = graph.pipeline
    conditions = _conditions(plan, graph, ids)
    runs_on = {
        name: templates.flow(labels[0] if len(labels) == 1 else labels)
        for name, runner in plan.runners.items()
        if isinstance(labels := runner.targets.get("github") or (GITHUB_DEFAULT_LABEL,), tuple)
    }
    anchors: dict[tuple[Checkout, tuple[str, ...]], str] = {}
    jobs = []
    for name, node in graph.nodes.items():
        job = node.job
        _check_job(job, conditions[name])
        secrets = tuple(dict.fromkeys(job.secrets))
        is_new = (job.checkout, secrets) not in anchors
        jobs.append(
            WorkflowJob(
                id=ids[name],
                name=f'"{name}"',
                needs=", ".join(["plan", *(ids[other] for other in (*node.needs, *node.after))]),
                condition=conditions[name],
                runs_on=runs_on[job.runner],
                minutes=min(_minutes(job) + SETUP_MINUTES, MAX_MINUTES) if job.timeout else 0,
                unstable=job.unstable,
                secrets=secrets,
                steps=anchors.setdefault((job.checkout, secrets), f"steps{len(anchors) or ''}"),
                checkout=_checkout_inputs(job.checkout) if is_new else {},
            )
        )
    results = "cancelled " * len(jobs)
    check_size(results, MAX_VARIABLE, "the gate's input", "split the pipeline", pipeline.at)
    return templates.render(
        "github/workflow.yml.j2",
        actions=ACTIONS,
        pipeline=pipeline,
        branches=[_filter(glob, pipeline) for glob in pipeline.branches],
        tags=[_filter(glob, pipeline) for glob in pipeline.tags],
        uses_paths=pipeline.has_diff and any(node.job.paths for node in graph.nodes.values()),
        runs_on=runs_on["default"],
        jobs=jobs,
        plan_job=graph.plan_job,
        gate=graph.gate,
    )


def _conditions(plan: Plan, graph: Graph, ids: Mapping[str, str]) -> dict[str, str]:
    """Each job's `if`.

    By default GitHub skips a job when anything above it, however far, did not succeed. Where
    that is not our rule, the condition spells out the direct needs.
    """
    conditions: dict[str, str] = {}
    explicit: set[str] = set()
    for name in filter(graph.nodes.__contains__, plan.order):
        node = graph.nodes[name]
        needs = [graph.nodes[need] for need in node.needs]
        hard = {other for need in node.job.needs if need.hard for other in need.jobs}
        optional = {n.job.name for n in needs if not n.on_every_branch and n.job.name not in hard}
        terms = [_planned(name)] if _may_be_skipped(node, graph.pipeline) else []
        if node.after or optional or any(n.job.unstable or n.job.name in explicit for n in needs):
            explicit.add(name)
            terms = ["!cancelled()", "needs.plan.result == 'success'", *terms]
            for need in needs:
                # continue-on-error turns an unstable job's result into success.
                field = "outputs.outcome" if need.job.unstable else "result"
                passed = f"needs.{ids[need.job.name]}.{field} == 'success'"
                skippable = need.job.name in optional
                terms.append(f"({passed} || !{_planned(need.job.name)})" if skippable else passed)
        text = " && ".join(terms)
        conditions[name] = f"${{{{ {text} }}}}" if name in explicit else text
    return conditions


def _planned(name: str) -> str:
    return f"contains(needs.plan.outputs.jobs, '|{name}|')"


def _may_be_skipped(node: Node, pipeline: Pipeline) -> bool:
    by_paths = bool(node.job.paths) and pipeline.has_diff
    return by_paths or not node.on_every_branch or pipeline.on is Trigger.MANUAL


def _check_job(job: Job, condition: str) -> None:
    if condition:
        advice = "have it wait for fewer jobs, through one that gathers them"
        check_size(
            condition, MAX_EXPRESSION, f"the `if` of {job.name}", advice, job.origin("needs")
        )
    for secret in job.secrets:
        if secret.upper().startswith("GITHUB_") and secret != "GITHUB_TOKEN":
            message = f"GitHub allows no secret named {secret}; drop the GITHUB_ prefix"
            raise BadFileError([Problem(job.origin("secrets"), message)])


def _minutes(job: Job) -> int:
    return math.ceil((job.timeout or 0) * (job.retries + 1) / 60)


def _checkout_inputs(checkout: Checkout) -> dict[str, object]:
    inputs: dict[str, object] = {"persist-credentials": False}
    if checkout.depth != 1:
        inputs["fetch-depth"] = checkout.depth
    if checkout.submodules:
        inputs["submodules"] = "recursive"
    if checkout.lfs:
        inputs["lfs"] = True
    return inputs


def _filter(glob: str, pipeline: Pipeline) -> str:
    """Our glob as GitHub's filter, whose * stops at a slash and whose + and ? repeat."""
    if re.search(r"\?|\[(?![A-Za-z0-9-]+\])|^!", glob):
        message = f"GitHub's filters cannot say {glob!r}; use * or a range like [0-9]"
        raise BadFileError([Problem(pipeline.at, message)])
    return re.sub(r"\*+", "**", glob).replace("+", r"\+")


def _notes(plan: Plan, graphs: list[Graph]) -> Iterator[str]:
    jobs = {name: node.job for graph in graphs for name, node in graph.nodes.items()}.values()
    if waiting := [job.name for job in jobs if job.after_base]:
        yield f"github has no `base` jobs, so {abridge(waiting)} cannot wait for them"
    if long := [job.name for job in jobs if _minutes(job) > HOSTED_MINUTES]:
        yield f"github ends {abridge(long)} after 6 hours (self-hosted: 5 days), before `timeout`"
    for pipeline in plan.pipelines.values():
        if pipeline.on is Trigger.SCHEDULE and pipeline.branches:
            yield f"github runs {pipeline.name} on the default branch, whatever `branches` says"
