"""Logs and results of jobs that have ended. They are final, so we keep them for a week."""

import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ci_matrix.files import DOWNLOADS, state_folder
from ci_matrix.records.run import JobRecord
from ci_matrix.remote import results
from ci_matrix.remote.errors import ServiceError
from ci_matrix.remote.service import RemoteJob, Service

LOG = "provider.log"
MAX_LOG = 2**30
KEPT_SECONDS = 7 * 24 * 3600


class Download(NamedTuple):
    claim: JobRecord | None = None
    log: Path | None = None  # the provider's, for a failed job that left no usable results
    problem: str = ""


class Downloads:
    def __init__(self, root: Path, service: Service) -> None:
        self._service = service
        self._folder = state_folder(root) / DOWNLOADS
        self._folder.mkdir(exist_ok=True)
        self.no_log = self._folder / "no.log"
        for path in self._folder.iterdir():
            with suppress(OSError):
                if path.stat().st_mtime < time.time() - KEPT_SECONDS:
                    shutil.rmtree(path)
        self.no_log.touch()

    def fetch(self, job: RemoteJob) -> Download:
        """Never fails: one job's loss is no reason to go without the rest."""
        problem = ""
        try:
            if folder := self._kept(job, "results", self._copy_results):
                return Download(claim=results.claim(job, folder))
        except ServiceError as error:
            problem = f"its results were not used: {error}"
        if not job.failed:
            return Download(problem=problem or "it left no results, or they have expired")
        try:
            folder = self._kept(job, "log", self._copy_log)
        except ServiceError as error:
            gone = error.status in (404, 410)
            return Download(problem="its log has expired" if gone else f"no log: {error}")
        return Download(log=folder and folder / LOG, problem=problem if folder else "it has no log")

    def _kept(
        self, job: RemoteJob, kind: str, fill: Callable[[RemoteJob, Path, Path], bool]
    ) -> Path | None:
        """A folder appears whole or not at all, and its name owes nothing to the job's."""
        key = f"{self._service.address} {job.id} {job.ended} {kind}"
        folder = self._folder / hashlib.sha256(key.encode()).hexdigest()[:16]
        if not folder.exists():
            with tempfile.TemporaryDirectory(dir=self._folder) as name:
                draft = Path(name) / "draft"
                if not fill(job, draft, Path(name)):
                    return None
                with suppress(OSError):  # another process was quicker
                    draft.rename(folder)
        os.utime(folder)
        return folder

    def _copy_results(self, job: RemoteJob, folder: Path, scratch: Path) -> bool:
        if read := self._service.results(job, scratch):
            results.copy(read, job, folder)
        return read is not None

    def _copy_log(self, job: RemoteJob, folder: Path, scratch: Path) -> bool:
        return results.save(self._service.log(job), folder / LOG, MAX_LOG) > 0
