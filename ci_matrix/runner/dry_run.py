"""The docker commands that do what a run would. They need no engine to be written."""

import os
import posixpath
import shlex
from collections.abc import Iterator
from pathlib import Path

from ci_matrix.machines.docker.images.recipe import repository
from ci_matrix.machines.docker.options import IDLE, Options
from ci_matrix.machines.gpus.access import KFD, VISIBLE, Access
from ci_matrix.matrix.job import Gpu, ImageBuild, Job
from ci_matrix.runner import steps
from ci_matrix.runner.agenda import Agenda
from ci_matrix.runner.places import digest
from ci_matrix.runner.settings import Settings
from ci_matrix.runner.steps import Origin
from ci_matrix.workspace.globs import Glob, starts

_ENV = "/tmp/ci-matrix.env"
_PREAMBLE = """\
# Left out: .git, caches, reports, timeouts, retries, `always` and the CA bundle.
# A run tags images by their content.
set -euo pipefail
cd {root}
out=$(mktemp -d)
sources() {{
  {{ git ls-files -z --cached --others --exclude-standard || find . ! -type d -print0; }} |
    tar --null --files-from=- --ignore-failed-read --create --file=-
}}
variables() {{ docker exec "$container" cat {env}; }}"""


def commands(root: Path, agenda: Agenda, origin: Origin, settings: Settings) -> Iterator[str]:
    """A bash script, line by line. Secrets are in it by name only."""
    yield _PREAMBLE.format(root=shlex.quote(str(root.absolute())), env=_ENV)
    images: set[str] = set()
    for job in agenda.jobs.values():
        yield f"\n# {job.name}"
        if not agenda.decisions[job.name].runs:
            yield f"# skipped: {' '.join(agenda.skip_reason(job.name).split())}"
        elif job.image is None or settings.host:
            yield f"# no container: `{job.shell}` runs these in a copy of the working tree"
            yield from (f"#   {line}" for step in job.steps for line in step.run.splitlines())
        else:
            name, making = _image(job.image, settings)
            yield from making if name not in images else ()
            images.add(name)
            yield from _container(root, job, name, agenda, origin)


def _image(image: str | ImageBuild, settings: Settings) -> tuple[str, list[str]]:
    if isinstance(image, str):
        return image, [shlex.join(["docker", "pull", image])] if settings.pull else []
    name = f"{repository(image)}:by-hand-{digest(image)[:8]}"
    flags = [f"--build-arg={arg}={value}" for arg, value in image.args.items()]
    flags += [f"--network={settings.lending.network}"] if settings.lending.network else []
    flags += ["--pull"] if settings.pull else []
    build = ["docker", "build", *flags, f"--tag={name}", f"--file={image.dockerfile}"]
    return name, [shlex.join([*build, image.context])]


def _container(root: Path, job: Job, image: str, agenda: Agenda, origin: Origin) -> Iterator[str]:
    env = {"CI_MATRIX_ENV": _ENV, **steps.variables(job, origin)}
    flags = [*Options(job.docker, _gpus(job), root).flags(), "--workdir=/workspace"]
    flags += [f"--env={name}={value}" for name, value in env.items()]
    create = ["docker", "run", "--detach", *flags, "--entrypoint=sh", image, "-c", IDLE]
    groups = f' --group-add="$(stat -c %g {KFD})"' if job.gpu is Gpu.ROCM else ""
    yield f"container=$({shlex.join(create[:3])}{groups} {shlex.join(create[3:])})"
    yield 'sources | docker cp - "$container:/workspace"'
    for need in agenda.decisions[job.name].needs:
        if agenda.jobs[need].artifacts:
            yield f'docker cp "$out/{need}/." "$container:/workspace"'
    yield f'docker exec "$container" touch {_ENV}'
    if not any(":/workspace" in volume for volume in job.docker.volumes):
        yield f'owner=$(docker exec "$container" stat -c %u:%g {_ENV})'
        yield 'docker exec --user=0 "$container" chown -Rh "$owner" /workspace'
    for step in job.steps:
        flags = [f"--env={name}" for name in job.secrets]
        flags += [f"--env={name}={value}" for name, value in step.env.items()]
        flags += [f"--workdir={posixpath.join('/workspace', step.cwd)}"] if step.cwd else []
        command = shlex.join([*shlex.split(job.shell), "-c", step.run])
        yield f'docker exec --env-file=<(variables) {shlex.join(flags)} "$container" {command}'
    for path in starts(map(Glob, job.artifacts)):
        target = f'"$out/{job.name}/"{shlex.quote(posixpath.dirname(path) or ".")}'
        yield f"mkdir -p {target}"
        yield f'docker cp "$container:/workspace/"{shlex.quote(path)} {target}'
    yield 'docker rm --force --volumes "$container"'


def _gpus(job: Job) -> Access:
    """The first that may be used. A run asks the engine's machine which there are."""
    if job.gpu is Gpu.NONE:
        return Access()
    listed = os.environ.get(VISIBLE[job.gpu], "").split(",")
    chosen = [word for word in listed if word.isdecimal() or word.startswith("GPU-")]
    chosen = (chosen or [str(index) for index in range(job.gpus)])[: job.gpus]
    if job.gpu is Gpu.CUDA:
        return Access(nvidia=tuple(chosen))
    nodes = (f"/dev/dri/renderD{128 + int(index)}" for index in chosen if index.isdecimal())
    return Access(nodes=(KFD, *nodes))
