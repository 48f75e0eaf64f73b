"""A bash script of docker commands that does what a run would. Writing it needs no engine."""

import os
import posixpath
import shlex
from collections.abc import Iterator
from pathlib import Path

from ci_matrix.machines.docker.images.recipe import repository
from ci_matrix.machines.docker.spec import ContainerSpec, GpuAccess
from ci_matrix.machines.gpus import KFD, VISIBLE_DEVICES
from ci_matrix.machines.paths import digest
from ci_matrix.machines.pool import MachineOptions
from ci_matrix.matrix.job import Gpu, ImageBuild, Job, Step
from ci_matrix.runner.environment import Origin, job_variables
from ci_matrix.runner.selected_jobs import SelectedJobs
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


def script_lines(
    root: Path, selected: SelectedJobs, origin: Origin, options: MachineOptions
) -> Iterator[str]:
    """Secrets are in the script by name only."""
    yield _PREAMBLE.format(root=shlex.quote(str(root.absolute())), env=_ENV)
    prepared: set[str] = set()
    for job in selected.jobs.values():
        yield f"\n# {job.name}"
        if not selected.decisions[job.name].runs:
            yield f"# skipped: {' '.join(selected.skip_reason(job.name).split())}"
        elif job.image and options.uses_container(job):
            image = _image_name(job.image)
            if image not in prepared:
                prepared.add(image)
                yield from _prepare_image(job.image, options)
            spec = ContainerSpec(image, job.docker, _assumed_gpus(job), root)
            yield from _run_in_container(job, spec, selected, origin)
        else:
            yield f"# no container: `{job.shell}` runs these in a copy of the working tree"
            yield from (f"#   {line}" for step in job.steps for line in step.run.splitlines())


def _image_name(image: str | ImageBuild) -> str:
    if isinstance(image, str):
        return image
    return f"{repository(image)}:by-hand-{digest(image)[:8]}"


def _prepare_image(image: str | ImageBuild, options: MachineOptions) -> Iterator[str]:
    if isinstance(image, str):
        if options.pull:
            yield shlex.join(["docker", "pull", image])
        return
    flags = [f"--build-arg={arg}={value}" for arg, value in image.args.items()]
    if options.build.network:
        flags.append(f"--network={options.build.network}")
    if options.pull:
        flags.append("--pull")
    flags += [f"--tag={_image_name(image)}", f"--file={image.dockerfile}"]
    yield shlex.join(["docker", "build", *flags, image.context])


def _run_in_container(
    job: Job, spec: ContainerSpec, selected: SelectedJobs, origin: Origin
) -> Iterator[str]:
    env = {"CI_MATRIX_ENV": _ENV, **job_variables(job, origin)}
    flags = ["--workdir=/workspace", *(f"--env={name}={value}" for name, value in env.items())]
    docker_run = "docker run --detach"
    if job.gpu is Gpu.ROCM:  # only the machine that runs the script knows the group's number
        docker_run += f' --group-add="$(stat -c %g {KFD})"'
    yield f"container=$({docker_run} {shlex.join(spec.run_arguments(flags))})"
    yield 'sources | docker cp - "$container:/workspace"'
    for need in selected.decisions[job.name].needs:
        if selected.jobs[need].artifacts:
            yield f'docker cp "$out/{need}/." "$container:/workspace"'
    yield f'docker exec "$container" touch {_ENV}'
    if not any(":/workspace" in volume for volume in job.docker.volumes):
        yield f'owner=$(docker exec "$container" stat -c %u:%g {_ENV})'
        yield 'docker exec --user=0 "$container" chown -Rh "$owner" /workspace'
    for step in job.steps:
        yield _step_command(job, step)
    for path in starts(map(Glob, job.artifacts)):
        target = f'"$out/{job.name}/"{shlex.quote(posixpath.dirname(path) or ".")}'
        yield f"mkdir -p {target}"
        yield f'docker cp "$container:/workspace/"{shlex.quote(path)} {target}'
    yield 'docker rm --force --volumes "$container"'


def _step_command(job: Job, step: Step) -> str:
    flags = [f"--env={name}" for name in job.secrets]
    flags += [f"--env={name}={value}" for name, value in step.env.items()]
    if step.cwd:
        flags.append(f"--workdir={posixpath.join('/workspace', step.cwd)}")
    command = shlex.join([*shlex.split(job.shell), "-c", step.run])
    return f'docker exec --env-file=<(variables) {shlex.join(flags)} "$container" {command}'


def _assumed_gpus(job: Job) -> GpuAccess:
    """The first GPUs that are visible. A real run asks the engine which there are."""
    if job.gpu is Gpu.NONE:
        return GpuAccess()
    listed = os.environ.get(VISIBLE_DEVICES[job.gpu], "").split(",")
    chosen = [word for word in listed if word.isdecimal() or word.startswith("GPU-")]
    chosen = (chosen or [str(index) for index in range(job.gpus)])[: job.gpus]
    if job.gpu is Gpu.CUDA:
        return GpuAccess(nvidia=tuple(chosen))
    nodes = (f"/dev/dri/renderD{128 + int(index)}" for index in chosen if index.isdecimal())
    return GpuAccess(nodes=(KFD, *nodes))
