"""CircleCI: one config, with a job for each runner and a workflow for each pipeline."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ci_matrix.errors import abridge
from ci_matrix.matrix import cron
from ci_matrix.matrix.patterns import is_glob
from ci_matrix.matrix.plan import Pipeline, Plan, Trigger
from ci_matrix.matrix.reading.document import Table
from ci_matrix.matrix.reading.provider_grammar import CIRCLECI_MAC_CLASSES, PROVIDERS
from ci_matrix.providers.circleci import CONFIG_FILE
from ci_matrix.providers.circleci.base import Base, BaseJobs, as_yaml
from ci_matrix.providers.circleci.triggers import job_conditions, regex, workflow_condition
from ci_matrix.providers.graph import Graph
from ci_matrix.providers.identifiers import identifiers
from ci_matrix.providers.provider import Rendering, check_size
from ci_matrix.providers.templating import Templates
from ci_matrix.records.job_names import passed_name

MAX_EXPANDED = 8_000_000  # bytes of config, after CircleCI has expanded it
EXPANDED_JOB = 2_500  # bytes of steps that CircleCI writes out for each job that a workflow lists
# The machine image for a resource class, by how its name starts.
_IMAGES = {
    "gpu.nvidia.": "linux-cuda-12:default",
    "windows.gpu.": "windows-server-2019-cuda:current",
    "windows.": "windows-server-2022-gui:current",
    "": "ubuntu-2404:current",
}
_XCODE = "16.4.0"


class Entry(NamedTuple):
    """One item of a workflow's `jobs`. Each value is the YAML that follows its key's colon."""

    job: str
    settings: list[tuple[str, str]]


class Workflow(NamedTuple):
    """One pipeline, for the template. Projects' own templates use these field names."""

    name: str
    when: str
    cron: str
    cron_branches: list[str]
    entries: list[Entry]
    base_entries: str


def render(plan: Plan, graphs: list[Graph], templates: Templates) -> Rendering:
    options = plan.providers["circleci"]
    base = Base(options.base, plan.pipelines)
    by_parameter = {Trigger.MANUAL}
    if options.schedules == "project":
        by_parameter.add(Trigger.SCHEDULE)
    # The pipelines that start through the `ci-matrix-pipeline` parameter.
    triggered = [name for name, pipeline in plan.pipelines.items() if pipeline.on in by_parameter]
    used = {node.job.runner for graph in graphs for node in graph.nodes.values()}
    ids = {name: f"ci-matrix-on-{key}" for name, key in identifiers(plan.runners).items()}
    filters = {graph.pipeline.name: job_conditions(plan, graph) for graph in graphs}
    workflows = []
    notes = list(_notes(plan, graphs, triggered, filters))
    for graph in graphs:
        pipeline = graph.pipeline
        when = schedule = ""
        if pipeline.on is Trigger.SCHEDULE and pipeline.name not in triggered:
            schedule = cron.expand(pipeline.cron)
        else:
            when = workflow_condition(pipeline, triggered)
        branches = _schedule_branches(plan, pipeline)
        base_jobs = base.jobs_in(plan, graph)
        notes += (
            f"circleci leaves {name} out of {pipeline.name}: it requires {other}, which is absent"
            for name, other in base_jobs.blocked.items()
        )
        workflows.append(
            Workflow(
                name=pipeline.name,
                when=when,
                cron=schedule,
                cron_branches=[f"/{regex(b)}/" if is_glob(b) else b for b in branches],
                entries=list(_entries(graph, ids, filters[pipeline.name], base_jobs, templates)),
                base_entries=base_jobs.text,
            )
        )
    text = templates.render(
        "circleci/config.yml.j2",
        base=base.sections(),
        triggered=triggered,
        default_executor=_executor(plan, "default", templates),
        runners=[
            {"id": ids[n], "executor": _executor(plan, n, templates)} for n in ids if n in used
        ],
        workflows=workflows,
    )
    jobs = sum(len(graph.nodes) for graph in graphs)
    check_size(
        text + " " * EXPANDED_JOB * jobs,
        MAX_EXPANDED,
        f"{CONFIG_FILE}, once CircleCI expands its {jobs:,} jobs,",
        "give pipelines a `cover`, or leave circleci out of `providers`",
        options.at,
    )
    return Rendering({CONFIG_FILE: text}, notes)


def _executor(plan: Plan, runner: str, templates: Templates) -> str:
    """The YAML that says where a job runs: as the user wrote it, or from a resource class."""
    target = plan.runners[runner].targets["circleci"] or PROVIDERS["circleci"].default_runner
    if isinstance(target, Table):
        return as_yaml(target, 4).rstrip("\n")
    size = str(target)
    if "/" in size:  # self-hosted
        machine = "machine: true"
    elif size.startswith(CIRCLECI_MAC_CLASSES):
        machine = f'macos: {{xcode: "{_XCODE}"}}'
    else:
        image = next(image for start, image in _IMAGES.items() if size.startswith(start))
        machine = f'machine: {{image: "{image}"}}'
    return f"    {machine}\n    resource_class: {templates.quote(size)}"


def _entries(
    graph: Graph,
    ids: Mapping[str, str],
    filters: Mapping[str, str],
    base: BaseJobs,
    templates: Templates,
) -> Iterator[Entry]:
    """A workflow's jobs: the plan, the matrix's, and the gate with its helper."""
    pipeline = graph.pipeline
    on_tags = pipeline.on is Trigger.PUSH and (pipeline.tags or not pipeline.branches)
    plan_job = graph.plan_job
    passed_job = passed_name(pipeline.name)

    def entry(
        job: str, name: str, passed: list[str], ended: list[str], *more: tuple[str, str]
    ) -> Entry:
        """It starts once the jobs in `passed` have passed, and those in `ended` have ended."""
        settings = [("name", f' "{name}"'), *more]
        if job.startswith("ci-matrix-"):
            settings.insert(1, ("pipeline", f' "{pipeline.name}"'))
        requires = [*(f'"{n}"' for n in passed), *(f'{{"{n}": terminal}}' for n in ended)]
        if len(requires) > 3:
            settings.append(("requires", "".join(f"\n            - {item}" for item in requires)))
        elif requires:
            settings.append(("requires", f" [{', '.join(requires)}]"))
        if name in filters:
            settings.append(("filters", " " + templates.quote(filters[name])))
        elif on_tags:  # CircleCI runs a job for a tag only if the job says so
            settings.append(("filters", " {tags: {only: /.*/}}"))
        return Entry(job, settings)

    yield entry("ci-matrix-plan", plan_job, [], [])
    nodes = graph.nodes.values()
    for name in base.added:
        yield entry(name, name, [plan_job], [])
    for node in nodes:
        job = node.job
        flags = {
            "receives": any(graph.nodes[need].job.artifacts for need in node.needs),
            "hands-over": job.artifacts,
            "cache": job.cache,
            "submodules": job.checkout.submodules,
            "lfs": job.checkout.lfs,
        }
        more = [("job", f' "{job.name}"'), *((flag, " true") for flag, on in flags.items() if on)]
        yield entry(
            ids[job.runner],
            job.name,
            [plan_job, *node.needs],
            [name for name in (*node.after, *job.after_base) if name not in base.blocked],
            *more,
        )
    stable = [node.job for node in nodes if not node.job.unstable]
    counted = dict.fromkeys(name for job in stable for name in (*job.after_base, job.name))
    required = [name for name in counted if name not in base.blocked]
    yield entry("ci-matrix-passed", passed_job, [plan_job, *required], [])
    yield entry("ci-matrix-gate", graph.gate, [], [passed_job, *required])


def _schedule_branches(plan: Plan, pipeline: Pipeline) -> list[str]:
    """A schedule must name a branch, and the first that a push pipeline names is the best guess."""
    pushed = (b for p in plan.pipelines.values() if p.on is Trigger.PUSH for b in p.branches)
    return list(pipeline.branches) or [next((b for b in pushed if not is_glob(b)), "main")]


def _notes(
    plan: Plan, graphs: list[Graph], triggered: list[str], filters: Mapping[str, Mapping[str, str]]
) -> Iterator[str]:
    def jobs_with(setting: str, among: list[Graph]) -> str:
        nodes = (node for graph in among for node in graph.nodes.values())
        return abridge(dict.fromkeys(n.job.name for n in nodes if getattr(n.job, setting)), 3)

    names = jobs_with("paths", [graph for graph in graphs if graph.pipeline.has_diff])
    if names:
        yield f"circleci cannot skip a job by `paths`, so it always runs {names}"
    names = jobs_with("unstable", graphs)
    if names:
        yield f"circleci shows a red workflow if unstable {names} fails; the gate still passes"
    names = jobs_with("secrets", graphs)
    if names:
        yield f"circleci takes the secrets of {names} from the project's environment variables"
    for name, pipeline in plan.pipelines.items():
        never = [job for job, condition in filters[name].items() if condition == "false"]
        if never:
            yield f"circleci cannot tell on which branches {abridge(never)} may run, so skips it"
        start = f"the parameter ci-matrix-pipeline={name}"
        if pipeline.on is Trigger.MANUAL:
            yield f"circleci starts {name} with {start}; ci-matrix-jobs takes job names, not globs"
        elif name in triggered:
            yield f"circleci needs a schedule trigger for {name}: {pipeline.cron!r}, with {start}"
        elif pipeline.on is Trigger.SCHEDULE:
            branches = ", ".join(_schedule_branches(plan, pipeline))
            yield f"circleci runs {name} on {branches} (GitHub App users: set `schedules: project`)"
        elif pipeline.on is Trigger.PULL_REQUEST:
            ignored = ", whatever `branches` says" if pipeline.branches else ""
            yield (
                f"circleci runs {name} for each push off the default branch{ignored}, and cancels "
                "superseded runs only if the project's settings say so"
            )
