"""Which of a commit's runs stand, and which have been superseded."""

from collections.abc import Sequence
from typing import NamedTuple

from ci_matrix.matrix.plan import Plan, Trigger
from ci_matrix.remote.errors import NoRunError
from ci_matrix.remote.service import RemoteRun, Service
from ci_matrix.remote.target import Target


class Standing(NamedTuple):
    current: list[RemoteRun]
    earlier: list[RemoteRun]


def is_manual(plan: Plan, run: RemoteRun) -> bool:
    return run.pipeline in plan.pipelines and plan.pipelines[run.pipeline].on is Trigger.MANUAL


def split(plan: Plan, runs: Sequence[RemoteRun]) -> Standing:
    """A pipeline's newest run stands. Manual runs each have jobs of their own, so they all do."""
    newest: dict[tuple[str, str], RemoteRun] = {}
    for run in runs:
        newest.setdefault((run.pipeline, run.series if is_manual(plan, run) else ""), run)
    current = list(newest.values())
    return Standing(current, [run for run in runs if run not in current])


def standing(plan: Plan, service: Service, target: Target, pipeline: str | None) -> Standing:
    runs = service.runs(target.head)
    if pipeline:
        runs = [run for run in runs if run.pipeline == pipeline]
    elif target.number and any(p.on is Trigger.PULL_REQUEST for p in plan.pipelines.values()):
        # A few jobs that passed by hand must not stand in for the checks.
        runs = [run for run in runs if run.for_pull_request]
    if not runs:
        what = f"pipeline {pipeline}" if pipeline else "a ci-matrix pipeline"
        conflict = ", has no merge conflict" if target.number and service.tests_merge else ""
        recent = " among the latest" if service.name == "circleci" else ""
        raise NoRunError(
            f"{service.name} has no run of {what} for {target.title}{recent}; "
            f"check that it is pushed{conflict} and holds the generated files"
        )
    return split(plan, runs)
