"""GitHub Actions: a workflow for each pipeline, and two small actions that they share."""

import math
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ci_matrix.errors import BadFileError, Problem, abridge
from ci_matrix.matrix.job import Checkout, Job
from ci_matrix.matrix.plan import Pipeline, Plan, Runner, Trigger
from ci_matrix.matrix.reading.provider_grammar import GITHUB_DEFAULT_LABEL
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
MAX_FILE = 512_000  # bytes in a workflow
MAX_EXPRESSION = 21_000
MAX_VARIABLE = 128_000  # Linux starts no process with a longer one
HOSTED_MINUTES = 360
MAX_MINUTES = 5 * 24 * 60
SETUP_MINUTES = 60  # on top of a job's own timeout, for installing and for its image


class WorkflowJob(NamedTuple):
    """A job's values, already written as YAML. Projects' own templates use these field names."""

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
    """Raises BadFileError if a workflow is over one of GitHub's limits."""
    rendering = Rendering(notes=list(_notes(plan, graphs)))
    for graph in graphs:
        path = f".github/workflows/ci-matrix-{graph.pipeline.name}.yml"
        text = _workflow(plan, graph, identifiers(graph.nodes, ("plan", "gate")), templates)
        if len(text.encode()) > MAX_FILE:  # short ids are safe: required checks go by name
            text = _workflow(plan, graph, short_identifiers(graph.nodes), templates)
        rendering.files[path] = text
        advice = "give it a `cover`, or split it in two with `when`"
        check_size(
            text, MAX_FILE, f"{path}, with {len(graph.nodes):,} jobs,", advice, graph.pipeline.at
        )
    for folder, template in (("ci-matrix", "job"), ("ci-matrix-install", "install")):
        text = templates.render(f"github/{template}.yml.j2", actions=ACTIONS)
        rendering.files[f".github/actions/{folder}/action.yml"] = text
    rendering.files |= _pull_request_workflows(plan, templates)
    return rendering


def _pull_request_workflows(plan: Plan, templates: Templates) -> dict[str, str]:
    """The opt-in workflows that write to pull requests. They run only the default branch's code."""
    options = plan.providers["github"]
    wanted = [name for name, on in (("comment", options.comment), ("bot", options.bot)) if on]
    pipelines = [p.name for p in plan.pipelines.values() if p.on is Trigger.PULL_REQUEST]
    if wanted and not pipelines:
        message = f"`{wanted[0]}` needs a pipeline with `on: pull_request`; add one"
        raise BadFileError([Problem(options.at, message)])
    # A pipeline's file has a hyphen where these have a dot, so the names cannot clash.
    return {
        f".github/workflows/ci-matrix.{name}.yml": templates.render(
            f"github/{name}.yml.j2",
            actions=ACTIONS,
            watched=[f"ci-matrix {pipeline}" for pipeline in pipelines],
            bot=options.bot,
            runs_on=GITHUB_DEFAULT_LABEL,
        )
        for name in wanted
    }


def _workflow(plan: Plan, graph: Graph, ids: Mapping[str, str], templates: Templates) -> str:
    pipeline = graph.pipeline
    conditions = _conditions(plan, graph, ids)
    runs_on = {name: _runs_on(runner, templates) for name, runner in plan.runners.items()}
    # Jobs with the same checkout and secrets share their steps through a YAML anchor.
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
                minutes=_timeout_minutes(job),
                unstable=job.unstable,
                secrets=secrets,
                steps=anchors.setdefault((job.checkout, secrets), f"steps{len(anchors) or ''}"),
                checkout=_checkout_inputs(job.checkout) if is_new else {},
            )
        )
    results = "cancelled " * len(jobs)  # the longest that the gate's list of results can be
    check_size(results, MAX_VARIABLE, "the gate's input", "split the pipeline", pipeline.at)
    return templates.render(
        "github/workflow.yml.j2",
        actions=ACTIONS,
        pipeline=pipeline,
        branches=[_ref_filter(glob, pipeline) for glob in pipeline.branches],
        tags=[_ref_filter(glob, pipeline) for glob in pipeline.tags],
        uses_paths=pipeline.has_diff and any(node.job.paths for node in graph.nodes.values()),
        runs_on=runs_on["default"],
        jobs=jobs,
        plan_job=graph.plan_job,
        gate=graph.gate,
    )


def _runs_on(runner: Runner, templates: Templates) -> str:
    labels = runner.targets.get("github") or (GITHUB_DEFAULT_LABEL,)
    assert isinstance(labels, tuple)  # the grammar allows GitHub nothing else
    return templates.flow(labels[0] if len(labels) == 1 else labels)


def _conditions(plan: Plan, graph: Graph, ids: Mapping[str, str]) -> dict[str, str]:
    """Each job's `if`.

    By default GitHub skips a job when anything above it, however far, did not succeed. Where
    that is not our rule, the condition spells out the direct needs.
    """
    conditions: dict[str, str] = {}
    explicit: set[str] = set()  # jobs whose conditions spell out their needs
    for name in plan.order:
        if name not in graph.nodes:
            continue
        node = graph.nodes[name]
        needs = [graph.nodes[need] for need in node.needs]
        hard = {other for need in node.job.needs if need.hard for other in need.jobs}
        # Needs that are absent on some branches, where this job still runs.
        optional = {n.job.name for n in needs if not n.on_every_branch and n.job.name not in hard}
        terms = [_planned(name)] if _may_be_skipped(node, graph.pipeline) else []
        if node.after or optional or any(n.job.unstable or n.job.name in explicit for n in needs):
            explicit.add(name)
            terms = ["!cancelled()", "needs.plan.result == 'success'", *terms]
            terms += [_need_passed(need.job, ids, need.job.name in optional) for need in needs]
            conditions[name] = "${{ " + " && ".join(terms) + " }}"  # a bare `!` is a YAML tag
        else:
            conditions[name] = " && ".join(terms)
    return conditions


def _need_passed(need: Job, ids: Mapping[str, str], is_optional: bool) -> str:
    # continue-on-error turns an unstable job's result into success, so we read its output.
    field = "outputs.outcome" if need.unstable else "result"
    passed = f"needs.{ids[need.name]}.{field} == 'success'"
    if is_optional:
        return f"({passed} || !{_planned(need.name)})"
    return passed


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


def _timeout_minutes(job: Job) -> int:
    """0 leaves it to GitHub's default."""
    if not job.timeout:
        return 0
    return min(_minutes_for_all_tries(job) + SETUP_MINUTES, MAX_MINUTES)


def _minutes_for_all_tries(job: Job) -> int:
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


def _ref_filter(glob: str, pipeline: Pipeline) -> str:
    """Our glob as GitHub's filter, whose * stops at a slash and whose + and ? repeat."""
    if re.search(r"\?|\[(?![A-Za-z0-9-]+\])|^!", glob):
        message = f"GitHub's filters cannot say {glob!r}; use * or a range like [0-9]"
        raise BadFileError([Problem(pipeline.at, message)])
    return re.sub(r"\*+", "**", glob).replace("+", r"\+")


def _notes(plan: Plan, graphs: list[Graph]) -> Iterator[str]:
    jobs = {name: node.job for graph in graphs for name, node in graph.nodes.items()}.values()
    waiting = [job.name for job in jobs if job.after_base]
    if waiting:
        yield f"github has no `base` jobs, so {abridge(waiting)} cannot wait for them"
    long = [job.name for job in jobs if _minutes_for_all_tries(job) > HOSTED_MINUTES]
    if long:
        yield f"github ends {abridge(long)} after 6 hours (self-hosted: 5 days), before `timeout`"
    for pipeline in plan.pipelines.values():
        if pipeline.on is Trigger.SCHEDULE and pipeline.branches:
            yield f"github runs {pipeline.name} on the default branch, whatever `branches` says"
