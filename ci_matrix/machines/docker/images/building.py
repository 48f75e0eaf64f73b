"""Building an image: through the SDK, or the docker command where BuildKit is called for."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple, cast

from ci_matrix.cancellation import Stop, background
from ci_matrix.machines.docker.connection import Engine, fault
from ci_matrix.machines.docker.container import Container
from ci_matrix.machines.docker.images import ca_bundle as lending
from ci_matrix.machines.docker.images.dockerfile import Dockerfile
from ci_matrix.machines.docker.images.recipe import DOCKERFILE, Recipe
from ci_matrix.runner.log import Log
from ci_matrix.runner.places import PROJECT_LABEL
from ci_matrix.runner.settings import Lending


class Builder(NamedTuple):
    engine: Engine
    lent: Lending
    labels: Mapping[str, str]
    stop: Stop
    cleanup: ExitStack  # closed at the end of the run too, should a build be abandoned

    def build(self, recipe: Recipe, files: Sequence[str], tag: str, log: Log) -> None:
        running = (b for b, i in recipe.dockerfile.stages(recipe.build.args) if i.keyword == "RUN")
        base = next((name for name in running if name != "scratch"), "")
        bundle = lending.certificates(self.lent.ca_bundle) if self.lent.ca_bundle and base else b""
        if recipe.dockerfile.needs_buildkit and not self.engine.is_podman:
            error = self._with_buildkit(recipe, files, tag, bundle, log)
        else:
            error = self._with_sdk(recipe, files, tag, bundle, base, log)
        if error:
            raise fault(f"build {recipe.build.dockerfile}", error + self._hint(), may_pass=False)

    def _labelled(self, recipe: Recipe) -> Dockerfile:
        """From the start, so that `clean` finds early stages and what a failed build left."""
        label = f"LABEL {PROJECT_LABEL}={self.labels[PROJECT_LABEL]}"
        return recipe.dockerfile.with_each_stage(label)

    def _hint(self) -> str:
        flags = [] if self.lent.network else ["--build-network host"]
        flags += [] if self.lent.ca_bundle else ["--ca-bundle FILE"]
        return f"; if it could not download something, add {' or '.join(flags)}" if flags else ""

    def _with_sdk(
        self, recipe: Recipe, files: Sequence[str], tag: str, bundle: bytes, base: str, log: Log
    ) -> str:
        dockerfile, network, mounted = self._labelled(recipe), self.lent.network, {}
        carrier = Container(self.engine, "ca-bundle", self.labels)
        self.cleanup.callback(carrier.remove)
        try:
            if bundle and self.engine.is_podman:
                dockerfile = lending.for_mounts(dockerfile, lending.PODMAN_MOUNT)
                mounted = lending.files_to_mount(bundle)
            elif bundle:
                dockerfile = lending.for_carrier(dockerfile)
                network = lending.carry(carrier, base, network, bundle)
            context = self.stop.checking(recipe.archive(dockerfile, files, mounted))
            with self.engine.translate_errors(f"build {recipe.build.dockerfile}"):
                events = self.engine.api.build(
                    fileobj=cast(Any, context),
                    custom_context=True,
                    dockerfile=DOCKERFILE,
                    tag=tag,
                    buildargs=dict(recipe.build.args),
                    network_mode=network or None,
                    rm=True,
                    forcerm=True,
                    decode=True,
                )
                return self._follow(events, log)
        finally:
            carrier.remove()

    def _follow(self, events: Iterable[dict[str, Any]], log: Log) -> str:
        for event in self.stop.checking(events):
            log.write(event.get("stream", "").encode(errors="replace"))
            if error := event.get("error") or event.get("errorDetail", {}).get("message"):
                log.write(f"{error}\n".encode(errors="replace"))
                return str(error) if len(error) <= 200 else f"{error[:100]} ... {error[-100:]}"
        return ""

    def _with_buildkit(
        self, recipe: Recipe, files: Sequence[str], tag: str, bundle: bytes, log: Log
    ) -> str:
        if not shutil.which("docker"):
            return "it needs BuildKit; install the docker command and its buildx plugin"
        command = ["docker", "build", "--progress=plain", f"--tag={tag}", f"--file={DOCKERFILE}"]
        command += [f"--build-arg={name}={value}" for name, value in recipe.build.args.items()]
        command += [f"--network={self.lent.network}"] if self.lent.network else []
        dockerfile = self._labelled(recipe)
        if bundle:
            dockerfile = lending.for_mounts(dockerfile, lending.BUILDKIT_MOUNT)
        with self.cleanup.enter_context(ExitStack()) as held:
            scratch = held.enter_context(tempfile.TemporaryDirectory())
            for name, data in lending.files_to_mount(bundle).items():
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
            return f"`docker build` exited with code {docker.returncode}" if docker.wait() else ""


def _feed(process: subprocess.Popen[bytes], archive: Iterable[bytes]) -> None:
    assert process.stdin
    with suppress(BrokenPipeError), process.stdin:
        process.stdin.writelines(archive)
