"""The plan: everything that the project's files say, resolved. All else reads only this."""

from collections.abc import Mapping
from enum import StrEnum
from pathlib import Path
from typing import TypeAlias

from msgspec import Struct

from ci_matrix.errors import Location, Problem, UsageError, suggest
from ci_matrix.matrix.disabled import DisabledList
from ci_matrix.matrix.job import Job
from ci_matrix.matrix.patterns import JobIndex
from ci_matrix.matrix.reading.document import Table

# Labels, the name of a machine size, or a mapping in the provider's own words.
RunnerTarget: TypeAlias = tuple[str, ...] | str | Table


class Trigger(StrEnum):
    PULL_REQUEST = "pull_request"
    PUSH = "push"
    SCHEDULE = "schedule"
    MANUAL = "manual"


class Pipeline(Struct, frozen=True, kw_only=True):
    name: str
    on: Trigger
    branches: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    cron: str = ""
    cover: int = 0
    at: Location

    @property
    def has_diff(self) -> bool:
        """Whether a change to a branch starts it, so that `paths` and `except-branches` apply."""
        return self.on in (Trigger.PUSH, Trigger.PULL_REQUEST)


class Runner(Struct, frozen=True, kw_only=True):
    """Where each provider runs a job. None is `none`; a provider left out has no key."""

    targets: Mapping[str, RunnerTarget | None]
    system: str = ""  # "macOS" or "Windows", if a target says so
    at: Location


class ProviderOptions(Struct, frozen=True, kw_only=True):
    """What the project says about one provider, under `providers`."""

    templates: str = ""  # a folder of the project's own templates
    base: Table | None = None  # hand-written config to merge in
    schedules: str = "config"
    comment: bool = False  # keep the report on each pull request
    bot: str = ""  # the name that answers "@NAME retest this please"
    at: Location


class Plan(Struct, frozen=True, kw_only=True):
    root: Path
    file: str  # the matrix file, from the root
    sources: frozenset[str]  # every file that the plan was read from
    install: str
    jobs: Mapping[str, Job]  # by name, in the order of the file
    job_index: JobIndex  # kept with the plan, since it remembers its searches
    order: tuple[str, ...]  # each job after those that it waits for
    pipelines: Mapping[str, Pipeline]
    runners: Mapping[str, Runner]
    providers: Mapping[str, ProviderOptions]
    disabled: DisabledList
    rules: tuple[str, ...] = ()  # files of rules that explain logs, from the root
    notes: tuple[Problem, ...] = ()

    def job(self, name: str) -> Job:
        if name in self.jobs:
            return self.jobs[name]
        for job in self.jobs.values():
            if job.name.lower() == name.lower():
                return job
        raise UsageError(f"there is no job {name!r}{suggest(name, self.jobs, 3)}")

    def pipeline(self, name: str) -> Pipeline:
        if name not in self.pipelines:
            raise UsageError(f"there is no pipeline {name!r}{suggest(name, self.pipelines)}")
        return self.pipelines[name]

    def leaves_out_jobs(self, provider: str) -> bool:
        return any(runner.targets.get(provider, ()) is None for runner in self.runners.values())

    def index(self) -> JobIndex:
        return self.job_index
