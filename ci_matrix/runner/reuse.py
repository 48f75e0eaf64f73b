"""Taking a job's last result in place of running it, when nothing that went into it changed."""

import hashlib
import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import asdict, replace

from ci_matrix.errors import CiMatrixError
from ci_matrix.matrix.job import Job
from ci_matrix.records import history
from ci_matrix.records.run import JobRecord, Status
from ci_matrix.runner.places import digest
from ci_matrix.workspace import artifacts

_NO_INPUTS = ("at", "origins", "pipelines", "paths", "runner", "unstable", "after", "after_base")
_SHELL_STATE = ("_", "PWD", "OLDPWD", "SHLVL")


def fingerprint(
    job: Job,
    variables: Mapping[str, str],
    image: str | None,
    sources: str,
    needs: Mapping[str, JobRecord],
) -> str:
    """Empty for a job with inputs that cannot be known. `image` is None with no container."""
    if job.docker.volumes or not all(need.fingerprint for need in needs.values()):
        return ""
    settings = {name: value for name, value in asdict(job).items() if name not in _NO_INPUTS}
    from_host = job.secrets if image else os.environ.keys() - set(_SHELL_STATE)
    lent = repr(sorted((name, os.environ.get(name)) for name in from_host)).encode()
    if job.secrets:  # slowly, so that a record is no quick way to test guesses at them
        lent = hashlib.pbkdf2_hmac("sha256", lent, sources.encode(), 100_000)
    handed = {name: (need.fingerprint, need.artifact_digest) for name, need in needs.items()}
    return digest(repr(settings), repr(variables), image, sources, lent, handed)


def last_results(root: Path) -> dict[str, tuple[str, JobRecord]]:
    """For each job that ever came to an end, the id of that run and its record."""
    found: dict[str, tuple[str, JobRecord]] = {}
    for run in history.runs(root):
        for job in run.jobs:
            if job.status not in (Status.SKIPPED, Status.CANCELLED):
                found.setdefault(job.name, (run.id, job))
    return found


def adopt(last: JobRecord, folder: Path) -> JobRecord | None:
    """The record with its files linked into a new folder; None if any is gone or damaged."""

    def linked(path: Path) -> Path:
        new = folder / path.relative_to(last.log.parent)
        new.parent.mkdir(parents=True, exist_ok=True)
        try:
            new.hardlink_to(path)
        except OSError:
            shutil.copyfile(path, new)
        return new

    files = [*last.junit, *last.coverage, *([last.artifact] if last.artifact else [])]
    if not all(path.exists() for path in files):
        return None
    try:
        artifacts.check({last.name: last.artifact} if last.artifact else {})
    except CiMatrixError:
        return None
    return replace(
        last,
        artifact=last.artifact and linked(last.artifact),
        junit=tuple(map(linked, last.junit)),
        coverage=tuple(map(linked, last.coverage)),
    )
