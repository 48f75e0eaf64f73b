"""A job's results, taken from a provider. A pull request wrote them, so they are only claims."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec.structs import replace

from ci_matrix.errors import UsageError
from ci_matrix.records import history
from ci_matrix.records.run import JobRecord
from ci_matrix.remote.errors import ServiceError
from ci_matrix.remote.service import Reader, RemoteJob

MAX_RECORD = 2**20
MAX_BYTES = 256 * 2**20  # for all the files of one job
MAX_FILES = 500


def save(chunks: Iterable[bytes], path: Path, most: int) -> int:
    """Writes a plain file, and gives its size."""
    path.parent.mkdir(parents=True, exist_ok=True)
    size = 0
    with path.open("wb") as file:
        for chunk in chunks:
            size += len(chunk)
            if size > most:
                raise ServiceError(f"{path.name} goes over the limit of {most:,} bytes")
            file.write(chunk)
    return size


def copy(read: Reader, job: RemoteJob, folder: Path) -> None:
    """Takes the record and the files that it names. No name comes from an archive or a listing."""
    try:
        save(read(history.RECORD), folder / history.RECORD, MAX_RECORD)
        paths = set(_files(claim(job, folder)))
        if len(paths) > MAX_FILES:
            raise ServiceError(f"they hold over {MAX_FILES} files")
        room = MAX_BYTES
        for path in sorted(paths):
            room -= save(read(path.relative_to(folder).as_posix()), path, room)
    except (OSError, ValueError) as error:
        raise ServiceError(f"they name a file that cannot be saved: {error}") from None


def claim(job: RemoteJob, folder: Path) -> JobRecord:
    """What the job says of itself, if that fits what the provider saw."""
    try:
        records = history.load(folder).jobs
    except (UsageError, RecursionError):
        raise ServiceError(f"their {history.RECORD} is no record that this version reads") from None
    record = next((record for record in records if record.name == job.name), None)
    if record is None:
        raise ServiceError("they are another job's")
    if not _agrees(record, job):
        raise ServiceError(f"they say {record.status}, and the provider says {job.status}")
    if not all(0 <= step.offset <= step.end < 2**40 for t in record.tries for step in t.steps):
        raise ServiceError("their steps lie outside their log")
    return replace(record, artifact=None, artifact_digest="", fingerprint="")


def _agrees(record: JobRecord, job: RemoteJob) -> bool:
    if job.status and job.status.succeeded:
        return record.status.succeeded
    # A try that claimed to have passed would have the failure taken for flaky.
    return record.status.broke and not any(t.status.succeeded for t in record.tries)


def _files(record: JobRecord) -> Iterator[Path]:
    yield from (record.log, *record.junit, *record.coverage)
    for attempt in record.tries:
        yield from (attempt.log, *attempt.junit, *attempt.coverage)
