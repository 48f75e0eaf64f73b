"""The files that outlive a job's sandbox: its caches, reports and artifacts."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from ci_matrix.machines.machine import Sandbox
from ci_matrix.machines.paths import digest, folder_name, user_folder
from ci_matrix.machines.warm import Warm, warm_folder
from ci_matrix.masking import Masker
from ci_matrix.matrix.job import Job
from ci_matrix.records.log import JobLog
from ci_matrix.runner import exports
from ci_matrix.runner.cleaning import caches_folder
from ci_matrix.runner.context import RunContext
from ci_matrix.runner.failed_targets import failed_targets
from ci_matrix.runner.reuse.key import setting_parts, stored_environment
from ci_matrix.runner.reuse.stored_files import ARTIFACTS
from ci_matrix.workspace import outputs
from ci_matrix.workspace.contents import Contents, WarmFiles


class JobFiles:
    def __init__(self, run: RunContext, job: Job) -> None:
        self._run = run
        self._job = job
        self._contents: Contents | None = None  # of the current try

    def starting_contents(
        self,
        needs: Mapping[str, Path],
        env: Mapping[str, str],
        log: JobLog,
        warm: WarmFiles | None,
    ) -> Contents:
        """What a try starts with, given its needs' artifacts and the variables chosen for it."""
        run, job = self._run, self._job
        sources = run.sources_of(job)
        image = run.machines.machine_for(job).image_digests(job, log).get("")
        settings = digest(ascii((job.steps, env, job.shell, image)))
        archives = {} if warm else self._cache_archives()  # a warm folder has newer ones
        lasting = self._lasting_folders()
        contents = Contents(
            sources, needs, archives, lasting, settings, run.stop, run.settings.warm, warm
        )
        for note in contents.notes:
            log.note(note)
        self._contents = contents
        return contents

    @contextmanager
    def warm_state(self, env: Mapping[str, str], log: JobLog) -> Iterator[Warm | None]:
        """In a warm run, hold the job's warm state. The block opens and closes its sandbox."""
        run, job = self._run, self._job
        if not run.settings.warm:
            yield None
            return
        sources = run.sources_of(job)
        settings = {
            name.removeprefix("setting "): value for name, value in setting_parts(run.plan, job)
        }
        settings |= {
            "variables": digest(ascii(sorted(env.items()))),
            "folder": digest(ascii(sources.folder)),
        }
        settings.pop("test_choice", None)  # so that `run -k` and disabling a test cost no build
        machine = run.machines.machine_for(job)
        if not machine.uses_containers:
            settings["inherited variables"] = digest(ascii(sorted(stored_environment().items())))
        name = digest(job.name, machine.identity)[:16]
        warm = Warm(
            warm_folder(run.plan.root) / name, settings, (*job.junit, *job.coverage), run.stop
        )
        with warm.held(log):
            try:
                yield warm
            finally:
                failed = failed_targets(job, log)
                if failed is not None and not any(step.was_cut_short for step in log.steps):
                    warm.save(failed)

    def save_caches(self, sandbox: Sandbox, log: JobLog) -> None:
        """Store each `cache` folder. If this is not called, the earlier caches stay valid."""
        contents = self._contents
        assert contents, "the sandbox was filled with them"
        is_warm = self._run.settings.warm  # its state must never reach a run that is not warm
        if not self._job.cache or (is_warm and not self._lasting_folders()):
            return
        if any(step.was_cut_short for step in log.steps):
            log.note("`cache` is not saved: a step was cut short, and may have half written a file")
            return
        failed = failed_targets(self._job, log)
        if failed is None or (failed and self._lasting_folders()):  # no file can be left out
            log.note("`cache` is not saved: make failed, and may have half written a file")
            return
        contents.mark_written(sandbox.written_files())
        if is_warm:
            return
        reports, stop = (*self._job.junit, *self._job.coverage), self._run.stop
        for folder, archive in self._cache_archives().items():
            if not outputs.keep_cache(sandbox, folder, archive, contents, reports, failed, stop):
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

    def save_kept(self, sandbox: Sandbox, log: JobLog) -> None:
        """Copy what `keep` matches to a folder beside the try's log."""
        matches = outputs.Matches(sandbox, self._job.keep, self._run.stop)
        for note in outputs.keep_files(matches, log.kept, Masker(self._run.masked_values)):
            log.note(note)
        if log.kept.exists():
            log.note(f"what `keep` matched is in {log.kept}")

    def save_artifacts(self, sandbox: Sandbox, exported: Mapping[str, str]) -> tuple[Path, str]:
        """Returns the archive, which holds the exports too, and its digest."""
        first = []
        if self._job.exports:
            first.append(exports.as_member(exported, Masker(self._run.masked_values)))
        archive = self._run.job_folder(self._job) / ARTIFACTS
        archive_digest = outputs.keep_artifacts(
            sandbox, self._job.artifacts, archive, self._run.stop, first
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

    def _lasting_folders(self) -> dict[Path, Path]:
        """The `cache` folders that stay on this machine, and where the record of each is.

        Any job of any project may write to such a folder, so they share its record.
        """
        machine = self._run.machines.machine_for(self._job)
        paths = (Path(f).expanduser() for f in self._job.cache if machine.keeps_folder(f))
        records = user_folder() / "cache-records"
        return {p: records / digest(ascii(p.resolve()))[:16] for p in paths if p.is_absolute()}
