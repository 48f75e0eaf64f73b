"""Reuse for one job of a run: its key, the search for a pass, and what its record must say."""

from collections.abc import Mapping
from tarfile import TarError

from msgspec.structs import replace

from ci_matrix.cancellation import StoppedError
from ci_matrix.matrix.job import Job
from ci_matrix.records.log import JobLog
from ci_matrix.records.run import JobRecord, Reuse, Status
from ci_matrix.runner.context import RunContext
from ci_matrix.runner.environment import JobEnvironment
from ci_matrix.runner.reuse import stored_files
from ci_matrix.runner.reuse.key import OUTSIDE_LINKS, Handover, Key, Surroundings, job_key
from ci_matrix.runner.reuse.past import PastResult
from ci_matrix.workspace.sources import outside_links


class JobReuse:
    """`may_reuse` lets an earlier pass stand in. Without it, the key is only recorded."""

    def __init__(
        self, run: RunContext, job: Job, needs: Mapping[str, Handover], may_reuse: bool
    ) -> None:
        self._run = run
        self._job = job
        self._needs = needs
        self._may_reuse = may_reuse
        self._key: Key | None = None

    def look_up(
        self, environment: JobEnvironment, images: Mapping[str, str], log: JobLog
    ) -> JobRecord | None:
        """A pass that can stand in for the job, with its files in the job's folder."""
        if self._key:  # this is a retry
            return None
        run, job = self._run, self._job
        sources = run.stop.result(run.sources)
        given = Surroundings(
            machine=run.machines.machine_for(job).identity,
            images=images,
            tree=sources.tree,
            tree_parts=sources.parts,
            environment=environment,
            needs=self._needs,
        )
        self._key = job_key(run.plan, job, given)
        if not self._may_reuse:
            return None
        past = run.past_results.find(job.name, self._key.fingerprint)
        if past and past.record.status.succeeded:
            return self._take(past, log)
        warning = run.past_results.warning(job.name)
        if warning:
            run.warnings.add(warning)
        return None

    def with_key(self, record: JobRecord) -> JobRecord:
        """The job's final record, with what a later run needs to reuse it."""
        key = self._key
        if key is None:
            return record
        record = replace(record, key_parts=key.stored_parts())
        if record.status is Status.PASSED:
            try:
                record = stored_files.with_digests(record, self._run.stop)
            except (OSError, TarError, StoppedError):  # the pass stands, but only for this run
                return record
            if self._links_have_changed(key):
                return record
        return replace(record, fingerprint=key.fingerprint)

    def _take(self, past: PastResult, log: JobLog) -> JobRecord | None:
        run, record = self._run, past.record
        try:
            if stored_files.are_intact(record, run.stop):
                first = Reuse(run=past.run.id, seconds=record.seconds, remarks=record.reason)
                reused = record.reused or first
                linked = stored_files.linked_into(run.job_folder(self._job), record)
                unstable = self._job.unstable
                return replace(linked, reused=reused, reason=reused.reason, unstable=unstable)
        except FileNotFoundError:  # another run has just pruned them
            pass
        log.note(f"it passed in run {past.run.id}, but its files there are gone or damaged")
        return None

    def _links_have_changed(self, key: Key) -> bool:
        """They are not copied with the sources, so the job may have seen a later state."""
        if OUTSIDE_LINKS not in key.parts:
            return False
        return outside_links(self._run.sources.result().tree) != key.parts[OUTSIDE_LINKS]
