"""What we need of a CI provider, in terms that fit them all."""

import re
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import NamedTuple, Protocol, TypeAlias

from msgspec import Struct

from ci_matrix.records.run import Status

# The bytes of a file of a job's results, by its path there.
Reader: TypeAlias = Callable[[str], Iterator[bytes]]
_SCAFFOLD = re.compile(r"ci-matrix (?:(?:plan|passed) \(.+\)|/ .+)")


class Commit(NamedTuple):
    sha: str
    branch: str = ""  # as CircleCI names it, which cannot search by commit


class RemoteJob(Struct, frozen=True, kw_only=True):
    id: str
    run: str  # the id of its run
    number: int = 0
    name: str
    status: Status | None  # None: it has not ended
    reason: str = ""
    started: datetime | None = None
    ended: datetime | None = None
    url: str = ""

    @property
    def failed(self) -> bool:
        return self.status is not None and (self.status.broke or self.status is Status.CANCELLED)

    @property
    def is_scaffold(self) -> bool:
        """Ours, but no job of the matrix: the plan, the gate and the gate's helper."""
        return bool(_SCAFFOLD.fullmatch(self.name))


class RemoteRun(Struct, frozen=True, kw_only=True):
    """One attempt at one pipeline."""

    id: str
    series: str  # the same for a run and its reruns
    pipeline: str
    for_pull_request: bool
    commit: Commit
    started: datetime
    status: Status | None  # None: it has not ended
    reason: str = ""
    url: str = ""
    jobs: tuple[RemoteJob, ...] = ()


class Batch(NamedTuple):
    """Jobs to start in a manual pipeline."""

    pipeline: str
    branch: str
    jobs: dict[str, list[str]]  # each that was asked for, with itself and all that it needs
    is_whole_pipeline: bool


class Service(Protocol):
    name: str  # as under `providers`
    address: str  # of the project
    tests_merge: bool  # whether a pull request is merged into its base before it is tested

    def runs(self, commit: Commit) -> list[RemoteRun]:
        """Every attempt at our pipelines, newest first."""

    def results(self, job: RemoteJob, scratch: Path) -> Reader | None:
        """What `ci-matrix ci run` left, unless it is gone. `scratch` is an empty folder."""

    def log(self, job: RemoteJob) -> Iterator[bytes]: ...

    def rerun(self, run: RemoteRun, jobs: Sequence[RemoteJob]) -> Sequence[RemoteJob]:
        """Reruns these failed jobs and those that wait for them. Gives all that it had to take."""

    def start(self, batch: Batch) -> None: ...


def failed_jobs(run: RemoteRun) -> list[RemoteJob]:
    """The gate fails along with any job, so it counts only when nothing else explains a failure."""
    failed = [job for job in run.jobs if job.failed]
    return [job for job in failed if not job.is_scaffold] or failed[:1]
