"""Taking a job's last result in place of running it, when none of its inputs changed."""

import hashlib
import os
import shutil
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import asdict, replace

from ci_matrix.errors import CiMatrixError
from ci_matrix.machines.paths import digest
from ci_matrix.matrix.job import Job
from ci_matrix.records import history
from ci_matrix.records.run import JobRecord, Status
from ci_matrix.workspace import artifacts

# Settings that say when and where a job runs, and do not change what it does.
_NOT_INPUTS = ("at", "origins", "pipelines", "paths", "runner", "unstable", "after", "after_base")
# Variables that the user's shell changes by itself.
_SHELL_STATE = {"_", "PWD", "OLDPWD", "SHLVL"}


def fingerprint(
    job: Job,
    variables: Mapping[str, str],
    secrets: Mapping[str, str],
    image_id: str | None,
    sources: str,
    needs: Mapping[str, JobRecord],
) -> str:
    """A hash of all the job's inputs, or "" if some cannot be known, as a volume's files cannot."""
    if job.docker.volumes or not all(need.fingerprint for need in needs.values()):
        return ""
    settings = {name: value for name, value in asdict(job).items() if name not in _NOT_INPUTS}
    # A container gets only its secrets from our environment. A job with none inherits all of it.
    names = () if image_id else os.environ.keys() - _SHELL_STATE
    inherited = repr(sorted({**{name: os.environ[name] for name in names}, **secrets}.items()))
    hashed = inherited.encode()
    if secrets:  # a slow hash, so that a record is no quick way to test guesses at them
        hashed = hashlib.pbkdf2_hmac("sha256", hashed, sources.encode(), 100_000)
    received = {name: (need.fingerprint, need.artifact_digest) for name, need in needs.items()}
    return digest(repr(settings), repr(variables), image_id, sources, hashed, received)


class PastResult(NamedTuple):
    run_id: str
    record: JobRecord


class PastResults:
    """The results in this project's run records. They are read when first needed."""

    def __init__(self, root: Path) -> None:
        self._root = root

    @cached_property
    def latest(self) -> dict[str, PastResult]:
        """The latest result of each job, leaving out runs that skipped or cancelled it."""
        found: dict[str, PastResult] = {}
        for run in history.runs(self._root):
            for job in run.jobs:
                if job.status not in (Status.SKIPPED, Status.CANCELLED):
                    found.setdefault(job.name, PastResult(run.id, job))
        return found

    def take(self, job_name: str, fingerprint: str, folder: Path) -> PastResult | None:
        """The job's latest result with its files linked into the folder, if it can be reused."""
        if not fingerprint or job_name not in self.latest:
            return None
        run_id, record = self.latest[job_name]
        if record.status.succeeded and record.fingerprint == fingerprint and _is_intact(record):
            return PastResult(run_id, _link_files(record, folder))
        return None


def _is_intact(record: JobRecord) -> bool:
    if not all(path.exists() for path in (*record.junit, *record.coverage)):
        return False
    if record.artifact:
        try:
            artifacts.check({record.name: record.artifact})
        except CiMatrixError:  # it is gone or damaged
            return False
    return True


def _link_files(record: JobRecord, folder: Path) -> JobRecord:
    """Give the new run its own links to the files, since the old run may be pruned."""

    def link(path: Path) -> Path:
        new = folder / path.relative_to(record.log.parent)
        new.parent.mkdir(parents=True, exist_ok=True)
        try:
            new.hardlink_to(path)
        except OSError:  # the file system has no hard links
            shutil.copyfile(path, new)
        return new

    for path in record.kept.rglob("*") if record.kept else ():
        if path.is_file():
            link(path)
    return replace(
        record,
        kept=record.kept and folder / record.kept.relative_to(record.log.parent),
        artifact=record.artifact and link(record.artifact),
        junit=tuple(map(link, record.junit)),
        coverage=tuple(map(link, record.coverage)),
    )
