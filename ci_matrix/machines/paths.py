"""The ids and folders that separate runs must agree on."""

import hashlib
import os
import platform
import tempfile
from contextlib import suppress
from pathlib import Path

import msgspec


def digest(*parts: object) -> str:
    """A hash of any values that JSON can hold."""
    return hashlib.sha256(msgspec.json.encode(parts, order="deterministic")).hexdigest()


def project_id(root: Path) -> str:
    """Tells this checkout from every other, on an engine that several machines may share."""
    return digest(platform.node(), os.fsencode(root.resolve()))[:16]


def folder_name(name: str) -> str:
    """A safe folder name for a job or config, whose own name may be too long or be `..`."""
    if len(name) <= 100 and name.strip(".") == name:
        return name
    return f"{name[:80].strip('.')}-{digest(name)[:12]}"


def user_folder() -> Path:
    """For what all of the user's projects share, or what must lie outside a project's tree."""
    # Not platformdirs, which chooses another folder on macOS and Windows. Runs of different
    # versions must find the same locks, and `clean` must find the workspaces that they left.
    with suppress(OSError, RuntimeError):  # there is no home, or it is read-only
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ci-matrix"
        folder.mkdir(parents=True, exist_ok=True)
        return folder
    owner = os.getuid() if hasattr(os, "getuid") else ""
    folder = Path(tempfile.gettempdir()) / f"ci-matrix-{owner}"
    folder.mkdir(mode=0o700, exist_ok=True)
    return folder


def host_workspaces(root: Path) -> Path:
    """Where this project's jobs run when they have no container."""
    return user_folder() / "work" / project_id(root)
