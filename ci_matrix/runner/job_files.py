"""The files that outlive a job's sandbox: its caches, reports and artifacts."""

from collections.abc import Sequence
from pathlib import Path

from ci_matrix.errors import CiMatrixError
from ci_matrix.machines.machine import Sandbox
from ci_matrix.machines.paths import digest, folder_name
from ci_matrix.matrix.job import Job
from ci_matrix.records.log import JobLog
from ci_matrix.runner.cleaning import caches_folder
from ci_matrix.runner.context import RunContext
from ci_matrix.workspace import artifacts, outputs

ARTIFACTS = "artifacts.tar"


class JobFiles:
    def __init__(self, run: RunContext, job: Job) -> None:
        self._run = run
        self._job = job

    def caches_to_restore(self, log: JobLog) -> dict[str, Path]:
        """The archive of each `cache` folder that has an undamaged one."""
        usable = {}
        for folder, archive in self._cache_archives().items():
            if not archive.exists():
                continue
            try:
                artifacts.check({"the cache": archive})
            except CiMatrixError:
                log.note(f"the cache {archive} is damaged, so the job starts without it")
            else:
                usable[folder] = archive
        return usable

    def save_caches(self, sandbox: Sandbox, log: JobLog) -> None:
        sources = self._run.sources.result()
        reports = (*self._job.junit, *self._job.coverage)
        for folder, archive in self._cache_archives().items():
            if not outputs.keep_cache(sandbox, folder, archive, sources, reports, self._run.stop):
                log.note(f"`cache` names {folder}, but the job left no such folder")

    def save_reports(
        self, setting: str, patterns: Sequence[str], sandbox: Sandbox, log: JobLog
    ) -> tuple[Path, ...]:
        """Copy the files that `junit` or `coverage` names to a folder beside the try's log."""
        matches = outputs.Matches(sandbox, patterns, self._run.stop)
        folder = log.path.with_suffix("") / setting
        saved = outputs.keep_reports(matches, folder, self._run.masked_values)
        for pattern in matches.unmatched:
            log.note(f"`{setting}` names {pattern}, but the job left nothing there")
        return saved

    def save_artifacts(self, sandbox: Sandbox) -> tuple[Path, str]:
        """Returns the archive and its digest."""
        archive = self._run.job_folder(self._job) / ARTIFACTS
        archive_digest = outputs.keep_artifacts(
            sandbox, self._job.artifacts, archive, self._run.stop
        )
        return archive, archive_digest

    def _cache_archives(self) -> dict[str, Path]:
        run, job = self._run, self._job
        machine = run.machines.machine_for(job)
        store = run.settings.cache_folder
        if store is None:
            store = caches_folder(run.plan.root.absolute()) / folder_name(job.name)
        # What was built in a container may not work on the host, so each has its own archive.
        return {
            folder: store / f"{digest(folder, machine.uses_containers)[:16]}.tar"
            for folder in job.cache
            if not machine.keeps_folder(folder)
        }
