"""Removing what this project's runs left, and nothing else. A run that is alive is left alone."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from ci_matrix.files import DOWNLOADS, STATE_FOLDER
from ci_matrix.records import history
from ci_matrix.runner import reuse
from ci_matrix.runner.places import PROJECT_LABEL, RUN_LABEL, project_id, try_lock, user_folder
from ci_matrix.workspace import disk

if TYPE_CHECKING:
    from ci_matrix.machines.docker.connection import Engine

SOURCES = "sources.tar"
KEPT_RUNS = 30
RUNS_WITH_ALL_ARTIFACTS = 3


class Freed(NamedTuple):
    what: str
    number: int
    size: int | None  # bytes


def caches_folder(root: Path) -> Path:
    return root / STATE_FOLDER / "caches"


def host_folder(root: Path) -> Path:
    return user_folder() / "work" / project_id(root)


def prune_runs(root: Path) -> None:
    """Done after every run. Older artifacts stay only while a job might reuse them."""
    over = [folder for folder in history.run_folders(root) if not history.is_running(folder)]
    for folder in over:
        (folder / SOURCES).unlink(missing_ok=True)
    for folder in over[KEPT_RUNS:]:
        disk.remove(folder)
    older = [a for folder in over[RUNS_WITH_ALL_ARTIFACTS:] for a in folder.glob("jobs/*/*.tar")]
    if older:
        wanted = {job.artifact for _, job in reuse.last_results(root).values()}
        for archive in set(older) - wanted:
            archive.unlink(missing_ok=True)


def remove_orphans(root: Path, engine: "Engine") -> Freed:
    from ci_matrix.machines.docker.container import remove

    with engine.translate_errors("list containers"):
        found = engine.api.containers(all=True, filters=_ours(root))
    runs = history.runs_folder(root)
    orphans = [c for c in found if not history.is_running(runs / c["Labels"].get(RUN_LABEL, "-"))]
    # Only ours have a run. One that the user made from our image merely inherits the project.
    orphans = [container for container in orphans if RUN_LABEL in container["Labels"]]
    for container in orphans:
        remove(engine, container["Id"])
    return Freed("container", len(orphans), None)


def remove_images(root: Path, engine: "Engine") -> Freed:
    from docker.errors import APIError

    removed = 0
    layers: dict[str, int] = {}
    with engine.translate_errors("remove images"):
        for image in [] if is_busy(root) else engine.api.images(filters=_ours(root)):
            if not (names := _our_names(image)):
                continue
            try:
                made = engine.api.history(image["Id"])  # type: ignore[no-untyped-call]
                answers = [engine.api.remove_image(name) or [] for name in names]
            except APIError as error:
                if error.status_code not in (404, 409):  # gone already, or in use
                    raise
            else:
                removed += 1
                deleted = {item.get("Deleted") for answer in answers for item in answer}
                layers |= _freed_layers(made, deleted)
    return Freed("image", removed, sum(layers.values()))


def _freed_layers(made: list[dict[str, Any]], deleted: set[str]) -> dict[str, int]:
    """Sizes of the image's own layers. Asking the engine for its disk use can take a minute."""
    marks = [at for at, layer in enumerate(made) if PROJECT_LABEL in layer["CreatedBy"]]
    gone = {name.removeprefix("sha256:") for name in deleted if name} | {"<missing>"}
    return {
        f"{layer['Created']} {layer['CreatedBy']} {layer['Id']}": layer["Size"]
        for layer in made[: max(marks, default=0)]
        if layer["Id"].removeprefix("sha256:") in gone
    }


def _our_names(image: dict[str, Any]) -> list[str]:
    """An image that the user built on ours inherits the label, but not our kind of tag."""
    tags = [tag for tag in image.get("RepoTags") or () if tag != "<none>:<none>"]
    return [tag for tag in tags if re.fullmatch(r".+:[0-9a-f]{20}", tag)] if tags else [image["Id"]]


def remove_files(root: Path, keep: int) -> Iterator[Freed]:
    """`keep` is how many of the latest runs stay."""
    kept = history.run_folders(root)[:keep]
    folders = history.runs_folder(root).glob("*")
    yield _remove("run", [f for f in folders if f not in kept and not history.is_running(f)])
    prune_runs(root)
    yield _remove("cache", [] if is_busy(root) else list(caches_folder(root).glob("*")))
    yield _remove("download", list((root / STATE_FOLDER / DOWNLOADS).glob("*/")))
    idle = {
        folder: lock for folder in host_folder(root).glob("*") if (lock := try_lock(str(folder)))
    }
    yield _remove("host workspace", list(idle))
    for lock in idle.values():
        lock.release()


def _remove(what: str, folders: list[Path]) -> Freed:
    size = sum(map(disk.size, folders))
    for folder in folders:
        disk.remove(folder)
    return Freed(what, len(folders), size)


def _ours(root: Path) -> dict[str, str]:
    return {"label": f"{PROJECT_LABEL}={project_id(root)}"}


def is_busy(root: Path) -> bool:
    return any(map(history.is_running, history.runs_folder(root).glob("*")))
