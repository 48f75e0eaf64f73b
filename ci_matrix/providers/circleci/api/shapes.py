"""The parts of CircleCI's JSON that we read."""

from datetime import datetime
from typing import Generic, TypeVar

from msgspec import Struct

T = TypeVar("T")


class Page(Struct, Generic[T], frozen=True):
    items: list[T]
    next_page_token: str | None = None


class Vcs(Struct, frozen=True):
    revision: str = ""
    branch: str = ""


class Fault(Struct, frozen=True):
    message: str = ""


class Pipeline(Struct, frozen=True):
    id: str
    number: int = 0
    created_at: datetime | None = None
    vcs: Vcs | None = None
    errors: list[Fault] | None = None


class Workflow(Struct, frozen=True):
    id: str
    name: str
    status: str | None
    created_at: datetime


class Job(Struct, frozen=True):
    id: str
    name: str
    status: str
    job_number: int | None = None
    started_at: datetime | None = None
    stopped_at: datetime | None = None


class Artifact(Struct, frozen=True):
    path: str
    url: str


# A job's steps, in API v1.1.


class Action(Struct, frozen=True):
    failed: bool | None = None
    timedout: bool | None = None
    output_url: str | None = None


class OldStep(Struct, frozen=True):
    actions: list[Action]


class OldJob(Struct, frozen=True):
    steps: list[OldStep]


class Output(Struct, frozen=True):
    message: str


# And in v3.


class Step(Struct, frozen=True):
    num: int
    outcome: str | None = None
    exit_code: int | None = None


class Execution(Struct, frozen=True):
    steps: list[Step]


class Attributes(Struct, frozen=True):
    parallel_executions: list[Execution]


class Data(Struct, frozen=True):
    attributes: Attributes


class NewJob(Struct, frozen=True):
    data: Data
