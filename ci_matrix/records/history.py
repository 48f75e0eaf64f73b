"""The runs under `.ci-matrix/runs/`. A run's folder can be moved: paths in it are relative."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ci_matrix.errors import UsageError, suggest
from ci_matrix.files import STATE_FOLDER, write_atomically
from ci_matrix.records.run import VERSION, RunRecord

RECORD = "run.json"
LOCK = "lock"  # held by the run's process for as long as it lives


class _Versioned(msgspec.Struct):
    version: int


def runs_folder(root: Path) -> Path:
    return root.absolute() / STATE_FOLDER / "runs"


def run_folders(root: Path) -> list[Path]:
    """Newest first."""
    return sorted((path.parent for path in runs_folder(root).glob(f"*/{RECORD}")), reverse=True)


def is_running(folder: Path) -> bool:
    from filelock import FileLock, Timeout  # slow to import, and few commands need it

    if not (folder / LOCK).exists():
        return False
    try:
        with FileLock(folder / LOCK, timeout=0):
            return False
    except Timeout:
        return True


def save(record: RunRecord, folder: Path) -> None:
    data = _encoded(record, folder)
    # Waiting for the disk after each job would hold up the engine, which shares it.
    write_atomically(folder / RECORD, data, sync=record.finished)


def _encoded(record: RunRecord, folder: Path) -> bytes:
    def relative(path: Path) -> str:
        return path.relative_to(folder).as_posix()

    try:
        return msgspec.json.encode(record, enc_hook=relative)
    except UnicodeEncodeError:  # a branch, or a name in a reason, that is not UTF-8
        text = json.dumps(msgspec.to_builtins(record, enc_hook=relative), ensure_ascii=False)
        return os.fsencode(text).decode(errors="replace").encode()


def load(folder: Path) -> RunRecord:
    def inside(_: type, name: str) -> Path:
        if Path(name).anchor or ".." in Path(name).parts:
            raise ValueError(f"{name!r} is outside the run's folder")
        return folder.absolute() / name

    path = folder / RECORD
    running = is_running(folder)  # checked first, in case the run ends while we read
    try:
        data = path.read_bytes()
        version = msgspec.json.decode(data, type=_Versioned).version
        if version != VERSION:
            raise UsageError(f"{path} has format {version}, not {VERSION}; upgrade ci-matrix")
        record = msgspec.json.decode(data, type=RunRecord, dec_hook=inside)
    except (OSError, ValueError, msgspec.DecodeError) as error:
        raise UsageError(f"{path} is no run record ({error}); remove its folder") from None
    if record.finished or running:
        return record
    return replace(record, interrupted=True)  # its process was killed


def runs(root: Path) -> Iterator[RunRecord]:
    """Every run that can be read, newest first."""
    for folder in run_folders(root):
        with suppress(UsageError):
            yield load(folder)


def find(root: Path, run_id: str = "") -> RunRecord:
    """The latest run whose id starts or ends with `run_id`."""
    folders = run_folders(root)
    if not folders:
        raise UsageError("nothing has been run here; start with `ci-matrix run`")
    for folder in folders:
        if folder.name.startswith(run_id) or folder.name.endswith(run_id):
            return load(folder)
    raise UsageError(f"there is no run {run_id!r}{suggest(run_id, (f.name for f in folders))}")
