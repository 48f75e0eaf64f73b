"""Getting each image once, however many jobs and runs want it."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path

from ci_matrix.cancellation import Stop, background
from ci_matrix.errors import MachineError
from ci_matrix.machines.docker.connection import Engine
from ci_matrix.machines.docker.images import registry
from ci_matrix.machines.docker.images.building import Builder
from ci_matrix.machines.docker.images.image import Image, look_up
from ci_matrix.machines.docker.images.recipe import Recipe
from ci_matrix.machines.sandbox import TransientError
from ci_matrix.matrix.job import ImageBuild
from ci_matrix.runner.log import Log
from ci_matrix.runner.places import digest, locked
from ci_matrix.runner.retrying import retrying

_Transfer = Callable[[Engine, str, Log, Stop], None]


class Images:
    def __init__(self, root: Path, builder: Builder, refresh: bool) -> None:
        self._root, self._builder, self._refresh = root, builder, refresh
        self._engine, self._stop = builder.engine, builder.stop
        self._made: dict[str, tuple[Future[Image], Log]] = {}
        self._lock = threading.Lock()

    def get(self, wanted: str | ImageBuild, log: Log) -> Image:
        """The work is logged by the first job that asks."""
        with self._lock:
            if (key := digest(wanted)) not in self._made:
                self._made[key] = background(lambda: self._provide(wanted, log)), log
        future, first = self._made[key]
        if first is not log and not future.done():
            log.progress("waiting for its image")
        try:
            return self._stop.result(future)
        except MachineError:
            if first is not log:
                log.note(f"the image's output is in {first.path}")
            raise

    def _provide(self, wanted: str | ImageBuild, log: Log) -> Image:
        if isinstance(wanted, ImageBuild):
            return self._built(Recipe(self._root, wanted), log)
        if not self._refresh and (image := self._look_up(wanted, log)):
            return image
        with log.step(f"Pull {wanted}") as ending:
            try:
                registry.pull(self._engine, wanted, log, self._stop)
            except TransientError as error:
                raise MachineError(f"{error}; check the network, or try later") from error
            ending.exit_code = 0
        return self._present(wanted, log)

    def _built(self, recipe: Recipe, log: Log) -> Image:
        bases = [self.get(name, log) for name in recipe.bases]
        files = recipe.files(bases)
        tag, shared = recipe.tag(bases, files), recipe.build.repository
        image = self._look_up(tag, log)
        if not image:
            # Dockerfiles that start alike take turns too, so their common layers are built once.
            start = [instruction.text for instruction in recipe.dockerfile.instructions[:2]]
            with locked(
                self._engine.id,
                digest(repr(start)),
                stop=self._stop,
                waiting=lambda: log.progress("waiting for another image build"),
            ):
                if not self._look_up(tag, log):
                    self._fetch_or_build(recipe, files, tag, log)
            image = self._present(tag, log)
        if shared and not any(shared.endswith(known) for known in image.repositories):
            self._attempt("Push", registry.push, tag, "the image is not shared", log)
        return image

    def _fetch_or_build(self, recipe: Recipe, files: list[str], tag: str, log: Log) -> None:
        shared = recipe.build.repository
        if not (shared and self._attempt("Look for", registry.pull, tag, "building it", log)):
            with log.step(f"Build {recipe.build.dockerfile}") as ending:
                self._builder.build(recipe, files, tag, log)
                ending.exit_code = 0

    def _attempt(self, title: str, transfer: _Transfer, tag: str, otherwise: str, log: Log) -> bool:
        """A repository only saves time, and a fork's pull request has no right to it."""
        with log.step(f"{title} {tag}") as ending:
            ending.exit_code = 0
            try:
                transfer(self._engine, tag, log, self._stop)
            except MachineError as error:
                log.note(f"{error}; {otherwise}")
                return False
        return True

    def _look_up(self, name: str, log: Log) -> Image | None:
        return retrying(lambda: look_up(self._engine, name), log, self._stop)

    def _present(self, name: str, log: Log) -> Image:
        if image := self._look_up(name, log):
            return image
        raise MachineError(f"the image {name} was removed as soon as it was there; run again")
