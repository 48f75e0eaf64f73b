"""GitHub Actions, as a service."""

import threading
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from datetime import timedelta
from functools import partial
from pathlib import Path

from ci_matrix.errors import UsageError
from ci_matrix.providers.github.api import shapes
from ci_matrix.providers.github.api.attempts import WORKFLOW, attempts
from ci_matrix.providers.github.api.repository import Repository
from ci_matrix.records.run import Status
from ci_matrix.remote.errors import ServiceError
from ci_matrix.remote.results import save
from ci_matrix.remote.service import Batch, Commit, Reader, RemoteJob, RemoteRun, failed_jobs

MAX_ZIP = 64 * 2**20
MAX_INPUT = 65_000
_CLOCK_SLACK = timedelta(seconds=5)


class Actions:
    name = "github"
    tests_merge = True

    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._artifacts: dict[str, list[shapes.Artifact]] = {}
        self._listing = threading.Lock()
        self.address = repository.http.base + repository.path

    def runs(self, commit: Commit) -> list[RemoteRun]:
        pages = self._repository.pages("/actions/runs", shapes.Runs, head_sha=commit.sha)
        runs = {run.id: run for page in pages for run in page.workflow_runs}
        found: list[RemoteRun] = []
        for _, run in sorted(runs.items(), reverse=True):
            if not run.path or WORKFLOW.fullmatch(run.path):
                path = f"/actions/runs/{run.id}/jobs"
                listed = self._repository.pages(path, shapes.Jobs, filter="all")
                found += attempts(run, [job for page in listed for job in page.jobs], commit.sha)
        return found

    def results(self, job: RemoteJob, scratch: Path) -> Reader | None:
        for artifact in self._artifacts_of(job.run):
            if artifact.name == f"results-{job.name}" and _is_from(artifact, job):
                chunks = self._download(f"/actions/artifacts/{artifact.id}/zip")
                save(chunks, scratch / "results.zip", MAX_ZIP)
                return partial(_member, scratch / "results.zip")
        return None

    def log(self, job: RemoteJob) -> Iterator[bytes]:
        return self._download(f"/actions/jobs/{job.id}/logs")

    def rerun(self, run: RemoteRun, jobs: Sequence[RemoteJob]) -> Sequence[RemoteJob]:
        """GitHub reruns one job or every failed one, and nothing more until that has ended."""
        failed = failed_jobs(run)
        only_unstable = run.status is Status.PASSED
        if len(jobs) == 1 and (len(failed) > 1 or only_unstable):
            self._repository.write("POST", f"/actions/jobs/{jobs[0].id}/rerun")
            return jobs
        self._repository.write("POST", f"/actions/runs/{run.series}/rerun-failed-jobs")
        return failed

    def start(self, batch: Batch) -> None:
        pattern = "*" if batch.is_whole_pipeline else " ".join(batch.jobs)
        if len(pattern) > MAX_INPUT:
            raise UsageError("GitHub takes no list of jobs this long; submit them in parts")
        workflow = f"ci-matrix-{batch.pipeline}.yml"
        body = {"ref": batch.branch, "inputs": {"pattern": pattern}}
        try:
            self._repository.write("POST", f"/actions/workflows/{workflow}/dispatches", body)
        except ServiceError as error:
            if error.status not in (404, 422):
                raise
            advice = f"{workflow} must be pushed both to {batch.branch} and to the default branch"
            raise ServiceError(f"{error}; {advice}") from None

    def _download(self, path: str) -> Iterator[bytes]:
        return self._repository.http.download(self._repository.path + path)

    def _artifacts_of(self, run: str) -> list[shapes.Artifact]:
        with self._listing:
            if run not in self._artifacts:
                pages = self._repository.pages(f"/actions/runs/{run}/artifacts", shapes.Artifacts)
                self._artifacts[run] = [item for page in pages for item in page.artifacts]
            return self._artifacts[run]


def _is_from(artifact: shapes.Artifact, job: RemoteJob) -> bool:
    """Every attempt of a job uploads under the same name, if it gets that far."""
    if artifact.expired or not (artifact.created_at and job.started and job.ended):
        return False
    return job.started <= artifact.created_at <= job.ended + _CLOCK_SLACK


def _member(path: Path, name: str) -> Iterator[bytes]:
    try:
        with zipfile.ZipFile(path) as archive:
            # Python unpacks the other methods in memory, whatever their size.
            if archive.getinfo(name).compress_type > zipfile.ZIP_DEFLATED:
                raise ServiceError(f"{name} is packed in an unusual way")
            with archive.open(name) as member:
                yield from iter(partial(member.read, 2**16), b"")
    except KeyError:
        raise ServiceError(f"they lack {name}") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise ServiceError(f"their zip file is damaged: {error}") from None
