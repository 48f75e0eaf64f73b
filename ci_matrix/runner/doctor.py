"""Whether this machine can run jobs, and how to mend what stands in the way."""

import shutil
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ci_matrix import git
from ci_matrix.errors import MachineError, abridge, count_of
from ci_matrix.machines.docker.images.image import look_up
from ci_matrix.machines.docker.images.recipe import Recipe
from ci_matrix.machines.gpus import finding
from ci_matrix.matrix.job import Gpu, ImageBuild, Job
from ci_matrix.matrix.plan import Plan
from ci_matrix.runner.places import PROJECT_LABEL, RUN_LABEL, project_id

if TYPE_CHECKING:
    from ci_matrix.machines.docker.connection import Engine

TIGHT_DISK, FULL_DISK = 10e9, 0.5e9  # bytes free
_GPU_REMEDIES = {
    Gpu.CUDA: "Install NVIDIA's driver and Container Toolkit",
    Gpu.ROCM: "Install the amdgpu driver, so that /dev/kfd exists",
}


class Health(StrEnum):
    OK = "ok"
    NOTE = "note"
    PROBLEM = "problem"


class Finding(NamedTuple):
    health: Health
    subject: str
    text: str
    remedy: str = ""


def examine(root: Path, plan: Plan | None) -> Iterator[Finding]:
    from ci_matrix.machines.docker.connection import connect

    jobs = list(plan.jobs.values()) if plan else []
    try:
        engine = connect()
        yield _engine(engine)
    except MachineError as error:
        engine, needed = None, not jobs or any(job.image for job in jobs)
        yield Finding(
            Health.PROBLEM if needed else Health.NOTE, "engine", *str(error).rsplit("\n", 1)
        )
    for kind in _GPU_REMEDIES:
        yield _gpus(kind, root, jobs, engine)
    yield _disk(root, "`ci-matrix clean` removes old runs and caches.")
    store = Path(engine.info.get("DockerRootDir", "")) if engine and engine.is_local else None
    if store and store.exists():
        yield _disk(store, "`ci-matrix clean` and `docker system prune` remove images.")
    yield _git(root)


def _engine(engine: "Engine") -> Finding:
    traits = [name for name in ("rootless", "selinux") if engine.has_security(name)]
    parts = [count_of(engine.cpus, "CPU"), f"{engine.memory / 2**30:.0f} GB", *traits]
    name = f"{'Podman' if engine.is_podman else 'Docker'} {engine.info.get('ServerVersion', '')}"
    return Finding(Health.OK, "engine", f"{name} at {engine.address} ({', '.join(parts)})")


def _gpus(kind: Gpu, root: Path, jobs: list[Job], engine: "Engine | None") -> Finding:
    def image() -> str:
        """Any that is there will do; a check should not pull."""
        assert engine
        for job in sorted(jobs, key=lambda job: job.gpu is not kind):
            wanted = job.image
            for name in Recipe(root, wanted).bases if isinstance(wanted, ImageBuild) else [wanted]:
                if name and (found := look_up(engine, name)):
                    return found.id
        raise MachineError(f"cannot look for {kind} GPUs until the engine has a job's image")

    labels = {PROJECT_LABEL: project_id(root), RUN_LABEL: "doctor"}
    try:
        found = finding.on_engine(kind, engine, image, labels) if engine else finding.on_host(kind)
        devices = finding.visible(kind, found)
    except MachineError as error:
        wanting = sum(job.gpu is kind for job in jobs)
        skipped = f"; {count_of(wanting, 'job')} will be skipped" if wanting else ""
        remedy = f"{_GPU_REMEDIES[kind]}, or set DOCKER_HOST=ssh://USER@MACHINE to one that has it."
        return Finding(Health.NOTE, kind, f"{error}{skipped}", remedy)
    names = abridge(device.id for device in devices)
    return Finding(
        Health.OK, kind, f"{count_of(len(devices), 'GPU')} by {devices[0].route}: {names}"
    )


def _disk(folder: Path, remedy: str) -> Finding:
    free = shutil.disk_usage(folder).free
    health = Health.PROBLEM if free < FULL_DISK else Health.NOTE if free < TIGHT_DISK else Health.OK
    text = f"{free / 1e9:,.1f} GB free for {folder.absolute()}"
    return Finding(health, "disk", text, "" if health is Health.OK else remedy)


def _git(root: Path) -> Finding:
    version = git.ask_line(root, "--version").removeprefix("git version ")
    if not version:
        return Finding(Health.NOTE, "git", "not installed, so jobs get no history", "Install git.")
    if git.ask(root, "rev-parse", "--git-dir") is None:
        remedy = "Run `git init`; or, if there is a repository, `git status` says what is wrong."
        return Finding(Health.NOTE, "git", f"{version} finds no repository here", remedy)
    states = git.ask_line(root, "submodule", "status", "--recursive").splitlines()
    if missing := [line.split()[1] for line in states if line.startswith("-")]:
        remedy = "Run `git submodule update --init --recursive`."
        return Finding(Health.NOTE, "git", f"not initialised: {abridge(missing)}", remedy)
    return Finding(Health.OK, "git", version)
