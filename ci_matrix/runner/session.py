"""What the jobs of one run share: its folder, its copy of the sources, the engine, the images."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import wait
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from ci_matrix import git
from ci_matrix.cancellation import Stop, background
from ci_matrix.errors import MachineError
from ci_matrix.files import state_folder
from ci_matrix.machines.gpus.access import Device
from ci_matrix.matrix.job import Gpu, Job
from ci_matrix.matrix.plan import Plan
from ci_matrix.records import history
from ci_matrix.records.run import JobRecord, RunRecord
from ci_matrix.runner import cleaning, reuse
from ci_matrix.runner.log import Log
from ci_matrix.runner.observer import Observer
from ci_matrix.runner.places import PROJECT_LABEL, RUN_LABEL, folder_name, project_id
from ci_matrix.runner.settings import Settings
from ci_matrix.runner.steps import Origin
from ci_matrix.workspace import disk
from ci_matrix.workspace.sources import snapshot

if TYPE_CHECKING:
    from ci_matrix.machines.docker.connection import Engine
    from ci_matrix.machines.docker.images.store import Images


class Session:
    engine: "Engine"  # these two are there only if some job has a container
    images: "Images"

    def __init__(
        self, plan: Plan, origin: Origin, settings: Settings, observer: Observer, stop: Stop
    ) -> None:
        self.root, self.runners = plan.root.absolute(), plan.runners
        self.origin, self.settings, self.observer, self.stop = origin, settings, observer, stop
        self.started = now = datetime.now(UTC)
        self.id = f"{now:%Y%m%d-%H%M%S}-{now.microsecond:05x}{os.urandom(1).hex()}"
        self.folder = history.runs_folder(self.root) / self.id
        self.labels = {PROJECT_LABEL: project_id(self.root), RUN_LABEL: self.id}
        self.gpus: dict[tuple[Gpu, bool], list[Device]] = {}  # by kind, and whether the engine's
        self.usable_gpus: dict[Gpu, int] = {}  # how many of them are visible
        # Those of other jobs too: a need's artifact may hold one, and so does the host.
        names = {name for job in plan.jobs.values() for name in job.secrets}
        self.secrets = [os.environ[name] for name in names if name in os.environ]

    def in_container(self, job: Job) -> bool:
        return job.image is not None and not self.settings.host

    @contextmanager
    def open(self, jobs: Sequence[Job]) -> Iterator[RunRecord]:
        """Gives the run's record, as yet without jobs."""
        containers = any(map(self.in_container, jobs))
        with ExitStack() as cleanup:
            if containers:
                self.engine = self.stop.result(background(_connect))
                cleanup.callback(self.engine.api.close)
            state_folder(self.root)
            self.folder.mkdir(parents=True)
            cleanup.callback(self._tidy)
            cleanup.enter_context(FileLock(self.folder / history.LOCK))
            archive = self.folder / cleaning.SOURCES
            self.sources = background(lambda: snapshot(self.root, archive, self.stop))
            cleanup.callback(self.sources.exception)  # waits, so that nothing is written later
            cleanup.callback(self.stop.request, "the run is over")
            if containers:
                cleanup.enter_context(self._engine_work())
            changes = self.origin.sha and git.ask(self.root, "status", "--porcelain", "--", ".")
            yield RunRecord(
                id=self.id,
                started=self.started,
                commit=self.origin.sha,
                dirty=bool(changes),
                branch=self.origin.branch,
                tag=self.origin.tag,
                pipeline=self.origin.pipeline,
                host=self.settings.host,
            )

    @contextmanager
    def _engine_work(self) -> Iterator[None]:
        from ci_matrix.machines.docker.images.building import Builder
        from ci_matrix.machines.docker.images.store import Images

        sweeping = background(lambda: cleaning.remove_orphans(self.root, self.engine))
        builds = ExitStack()
        builder = Builder(self.engine, self.settings.lending, self.labels, self.stop, builds)
        self.images = Images(self.root, builder, self.settings.pull)
        try:
            yield
        finally:
            with suppress(MachineError):
                builds.close()
            wait([sweeping], timeout=1 if self.stop.reason else 30)

    def _tidy(self) -> None:
        with suppress(OSError):
            (self.folder / history.LOCK).unlink(missing_ok=True)
            if not (self.folder / history.RECORD).exists():  # a shell, and no job before it
                disk.remove(self.folder)
            cleaning.prune_runs(self.root)

    @cached_property
    def last_results(self) -> dict[str, tuple[str, JobRecord]]:
        return reuse.last_results(self.root)

    def job_folder(self, job: Job) -> Path:
        return self.folder / "jobs" / folder_name(job.name)

    def log(self, job: Job, number: int) -> Log:
        return Log(self.log_path(job, number), job.name, self.secrets, self.observer)

    def log_path(self, job: Job, number: int) -> Path:
        return self.job_folder(job) / f"try-{number}.log"


def _connect() -> "Engine":
    from ci_matrix.machines.docker.connection import connect

    return connect()
