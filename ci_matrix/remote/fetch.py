"""All the runs that a report on a pull request or commit needs, with their logs on disk."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from multiprocessing.pool import ThreadPool

from ci_matrix.errors import abridge
from ci_matrix.matrix.plan import Plan
from ci_matrix.records.run import RunRecord, Status
from ci_matrix.remote.downloads import Download, Downloads
from ci_matrix.remote.errors import ServiceError
from ci_matrix.remote.latest_runs import is_manual, split, standing
from ci_matrix.remote.recording import job_record, run_record
from ci_matrix.remote.service import Commit, RemoteJob, RemoteRun, Service
from ci_matrix.remote.target import Target
from ci_matrix.remote.visible_jobs import shown_jobs

PARALLEL_DOWNLOADS = 4
OLDER_COMMITS = 10  # how far back along trunk a run still serves as a base
_WORST_FIRST = (
    *(Status.FAILED, Status.TIMED_OUT, Status.ERROR),
    *(Status.CANCELLED, None, Status.SKIPPED, Status.PASSED),
)


class Fetched:
    """Only the head is essential. What goes wrong with the rest becomes a warning."""

    def __init__(self, plan: Plan, service: Service, target: Target, pipeline: str | None) -> None:
        self._plan, self._service, self._target = plan, service, target
        current, earlier = standing(plan, service, target, pipeline)
        self._downloads = Downloads(plan.root, service)
        self._problems: dict[str, list[str]] = defaultdict(list)
        self._source = self._worst(current)
        self.urls = {job.name: job.url for job in self._source}
        self.head = self._record(current, self._source, self._has_more_to_tell)
        self.earlier = list(self._same_code([*current, *earlier]))
        self.bases: list[RunRecord] = []
        self.base_error = ""
        self.patch: str | None = None
        self._broken = {job.name for job in self.head.jobs if job.status.broke}
        self._covered = {job.name for job in self.head.jobs if job.coverage}
        if self._broken or self._covered:
            self._find_bases()
        if self._covered:
            self._find_patch()

    @property
    def warnings(self) -> list[str]:
        return [f"{abridge(names)}: {problem}" for problem, names in self._problems.items()]

    def _worst(self, runs: Iterable[RemoteRun]) -> dict[RemoteJob, RemoteRun]:
        """Where several pipelines have a job, one that passed it hides nothing."""
        found = [(j, run) for run in runs for j in shown_jobs(self._plan, self._service.name, run)]
        worst: dict[str, tuple[RemoteJob, RemoteRun]] = {}
        for job, run in sorted(found, key=lambda pair: _WORST_FIRST.index(pair[0].status)):
            worst.setdefault(job.name, (job, run))
        return dict(worst.values())

    def _has_more_to_tell(self, job: RemoteJob) -> bool:
        """Each download counts against the rate limit."""
        if job.status is not Status.PASSED:
            return bool(job.status and job.status.broke)
        known = self._plan.jobs.get(job.name)
        return not known or bool(known.coverage or known.retries)

    def _record(
        self,
        runs: Sequence[RemoteRun],
        jobs: Iterable[RemoteJob],
        is_wanted: Callable[[RemoteJob], bool],
        where: str = "",
    ) -> RunRecord:
        jobs = list(jobs)
        wanted = [job for job in jobs if job.id and is_wanted(job)]
        with ThreadPool(PARALLEL_DOWNLOADS) as pool:  # unlike an executor, it lets Ctrl-C through
            downloads = dict(zip(wanted, pool.imap(self._downloads.fetch, wanted), strict=True))
        for job, download in downloads.items():
            if download.problem:
                self._problems[where + download.problem].append(job.name)
        no_log = self._downloads.no_log
        records = {j: job_record(self._plan, j, downloads.get(j, Download()), no_log) for j in jobs}
        return run_record(runs, records)

    def _same_code(self, runs: Iterable[RemoteRun]) -> Iterator[RunRecord]:
        """Two runs of a pull request may have been merged with different bases."""
        sources = {job.name: run for job, run in self._source.items()}

        def compares(run: RemoteRun, source: RemoteRun) -> bool:
            merged = self._service.tests_merge and (run.for_pull_request or source.for_pull_request)
            return run is not source and (run.series == source.series or not merged)

        for run in runs:
            jobs = [j for j in run.jobs if j.name in sources and compares(run, sources[j.name])]
            if jobs:
                yield self._record([run], jobs, lambda job: False)

    def _find_bases(self) -> None:
        try:
            bases = self._target.bases(self._service.tests_merge)
            for own in bases[:-1]:
                if not self._add_base(own):  # trunk alone would blame us for the stack below
                    self.base_error = f"its base, {own.branch}, has no finished run"
            for trunk in bases[-1:]:
                if not self._add_base(trunk):
                    older = self._target.ancestors(trunk.sha, OLDER_COMMITS)
                    any(self._add_base(Commit(sha, trunk.branch)) for sha in older)
        except ServiceError as error:
            self.base_error = f"the base could not be looked up: {error}"

    def _add_base(self, commit: Commit) -> bool:
        """Whether a whole pipeline has run to its end there."""

        def is_wanted(job: RemoteJob) -> bool:
            names = self._broken if job.status and job.status.broke else self._covered
            return job.name in names and self._has_more_to_tell(job)

        runs = split(self._plan, self._service.runs(commit)).current
        if runs:
            where = f"on the base {commit.sha[:7]}, "
            self.bases.append(self._record(runs, self._worst(runs), is_wanted, where))
        ended = (run for run in runs if run.status in (Status.PASSED, Status.FAILED))
        return any(not is_manual(self._plan, run) for run in ended)

    def _find_patch(self) -> None:
        try:
            diff = self._target.diff()
        except ServiceError as error:
            self._problems[f"its diff could not be read: {error}"].append(self._target.title)
        else:
            self.patch = None if diff is None else diff.decode(errors="replace")
