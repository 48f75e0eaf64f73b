"""Building an image: through the SDK, or the docker command where BuildKit is called for."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, cast

from ci_matrix.cancellation import Stop, background
from ci_matrix.machines.docker.container import Container
from ci_matrix.machines.docker.engine import Engine, engine_error, stream_error
from ci_matrix.machines.docker.images import ca_bundle, ca_bundle_hosts
from ci_matrix.machines.docker.images.dockerfile import Dockerfile
from ci_matrix.machines.docker.images.recipe import DOCKERFILE, BuildOptions, Recipe, Target
from ci_matrix.machines.docker.spec import PROJECT_LABEL
from ci_matrix.records.log import JobLog


class Builder:
    def __init__(
        self, engine: Engine, options: BuildOptions, labels: Mapping[str, str], stop: Stop
    ) -> None:
        self._engine = engine
        self.options = options
        self._labels = labels
        self._stop = stop
        self._cleanup = ExitStack()

    def build(self, target: Target, log: JobLog, use_cache: bool) -> None:
        recipe = target.recipe
        base = _first_base_with_run(recipe)
        bundle = b""
        if self.options.ca_bundle and base:
            bundle = ca_bundle.certificates(self.options.ca_bundle)
        if recipe.dockerfile.needs_buildkit and not self._engine.is_podman:
            error = self._with_buildkit(target, bundle, log, use_cache)
        else:
            error = self._with_sdk(target, bundle, base, log, use_cache)
        if error:
            doing = f"build {recipe.build.dockerfile}"
            raise engine_error(doing, error + self._hint(), retryable=False)

    def close(self) -> None:
        """Stop the builds that a cancelled run left behind in their threads."""
        self._cleanup.close()

    def _labelled(self, recipe: Recipe) -> Dockerfile:
        """Label each stage at its start, so `clean` finds early stages and failed builds too."""
        label = f"LABEL {PROJECT_LABEL}={self._labels[PROJECT_LABEL]}"
        return recipe.dockerfile.with_each_stage(label)

    def _platform_option(self, target: Target) -> str | None:
        return None if target.platform == self._engine.platform else str(target.platform)

    def _hint(self) -> str:
        flags = []
        if not self.options.network:
            flags.append("--build-network host")
        if not self.options.ca_bundle:
            flags.append("--ca-bundle FILE")
        if not flags:
            return ""
        return f"; if it could not download something, add {' or '.join(flags)}"

    def _with_sdk(
        self, target: Target, bundle: bytes, base: str, log: JobLog, use_cache: bool
    ) -> str:
        """Returns why the build failed, or "" if it did not."""
        recipe, files, tag = target.recipe, target.files, target.tag
        dockerfile, network, mounted = self._labelled(recipe), self.options.network, {}
        holder = Container(self._engine, "ca-bundle", self._labels)
        self._cleanup.callback(holder.remove)
        try:
            if bundle and self._engine.is_podman:
                dockerfile = ca_bundle.with_mounts(dockerfile, ca_bundle.PODMAN_MOUNT)
                mounted = ca_bundle.files_to_mount(bundle)
            elif bundle:
                dockerfile = ca_bundle_hosts.with_hosts_file(dockerfile)
                network = ca_bundle_hosts.start_holder(holder, base, network, bundle)
            context = self._stop.checking(recipe.archive(dockerfile, files, mounted))
            with self._engine.translate_errors(f"build {recipe.build.dockerfile}"):
                events = self._engine.api.build(
                    fileobj=cast(Any, context),
                    custom_context=True,
                    dockerfile=DOCKERFILE,
                    tag=tag,
                    buildargs=dict(recipe.build.args),
                    network_mode=network or None,
                    nocache=not use_cache,
                    platform=self._platform_option(target),
                    rm=True,
                    forcerm=True,
                    decode=True,
                )
                return self._follow(events, log)
        finally:
            holder.remove()

    def _follow(self, events: Iterable[dict[str, Any]], log: JobLog) -> str:
        for event in self._stop.checking(events):
            log.write(event.get("stream", "").encode(errors="replace"))
            error = stream_error(event)
            if error:
                log.write(f"{error}\n".encode(errors="replace"))
                return error if len(error) <= 200 else f"{error[:100]} ... {error[-100:]}"
        return ""

    def _with_buildkit(self, target: Target, bundle: bytes, log: JobLog, use_cache: bool) -> str:
        """Returns why the build failed, or "" if it did not."""
        recipe, files, tag = target.recipe, target.files, target.tag
        if not shutil.which("docker"):
            return "it needs BuildKit; install the docker command and its buildx plugin"
        command = ["docker", "build", "--progress=plain", f"--tag={tag}", f"--file={DOCKERFILE}"]
        command += [f"--build-arg={name}={value}" for name, value in recipe.build.args.items()]
        if self._platform_option(target):
            command.append(f"--platform={target.platform}")
        if not use_cache:
            command.append("--no-cache")
        if self.options.network:
            command.append(f"--network={self.options.network}")
        dockerfile = self._labelled(recipe)
        secrets = {}
        if bundle:
            dockerfile = ca_bundle.with_mounts(dockerfile, ca_bundle.BUILDKIT_MOUNT)
            secrets = ca_bundle.files_to_mount(bundle)
        with self._cleanup.enter_context(ExitStack()) as held:
            scratch = held.enter_context(tempfile.TemporaryDirectory())
            for name, data in secrets.items():
                Path(scratch, name).write_bytes(data)
                command.append(f"--secret=id={name},src={Path(scratch, name)}")
            docker = subprocess.Popen(
                [*command, "-"],
                env=os.environ | {"DOCKER_BUILDKIT": "1"},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
            )
            held.callback(docker.kill)
            background(lambda: _feed(docker, recipe.archive(dockerfile, files, {})))
            for line in docker.stdout or ():
                log.write(line)
            if docker.wait():
                return f"`docker build` exited with code {docker.returncode}"
            return ""


def _first_base_with_run(recipe: Recipe) -> str:
    """The base image of the first stage that has a RUN. With none, no certificates are needed."""
    for base, instruction in recipe.dockerfile.stages(recipe.build.args):
        if instruction.keyword == "RUN" and base != "scratch":
            return base
    return ""


def _feed(process: subprocess.Popen[bytes], archive: Iterable[bytes]) -> None:
    assert process.stdin
    with suppress(BrokenPipeError), process.stdin:
        process.stdin.writelines(archive)
