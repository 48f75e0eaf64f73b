"""Getting each image once, however many jobs and runs want it."""

import threading
from concurrent.futures import Future
from pathlib import Path

from ci_matrix.cancellation import Stop, background
from ci_matrix.errors import MachineError
from ci_matrix.machines.docker.engine import Engine, Image, TransientError, retry
from ci_matrix.machines.docker.images import registry
from ci_matrix.machines.docker.images.builder import Builder
from ci_matrix.machines.docker.images.recipe import Recipe
from ci_matrix.machines.locks import locked
from ci_matrix.machines.paths import digest
from ci_matrix.matrix.job import ImageBuild
from ci_matrix.records.log import JobLog


class ImageStore:
    """The images of one run. With `pull`, those that the engine has are pulled again."""

    def __init__(
        self, engine: Engine, root: Path, builder: Builder, pull: bool, stop: Stop
    ) -> None:
        self._engine = engine
        self._root = root
        self._builder = builder
        self._always_pull = pull
        self._stop = stop
        self._requests: dict[str, tuple[Future[Image], JobLog]] = {}
        self._lock = threading.Lock()

    def get(self, wanted: str | ImageBuild, log: JobLog) -> Image:
        """Pull or build the image if need be. The output goes to the first job that asks."""
        key = digest(wanted)
        with self._lock:
            if key not in self._requests:
                self._requests[key] = background(lambda: self._provide(wanted, log)), log
        future, first_log = self._requests[key]
        if first_log is not log and not future.done():
            log.progress("waiting for its image")
        try:
            return self._stop.result(future)
        except MachineError:
            if first_log is not log:
                log.note(f"the image's output is in {first_log.path}")
            raise

    def _provide(self, wanted: str | ImageBuild, log: JobLog) -> Image:
        if isinstance(wanted, ImageBuild):
            return self._built_image(Recipe(self._root, wanted), log)
        return self._pulled_image(wanted, log)

    def _pulled_image(self, name: str, log: JobLog) -> Image:
        if not self._always_pull:
            image = self._find(name, log)
            if image:
                return image
        with log.step(f"Pull {name}") as result:
            try:
                registry.pull(self._engine, name, log, self._stop)
            except TransientError as error:
                raise MachineError(f"{error}; check the network, or try later") from error
            result.exit_code = 0
        return self._require(name, log)

    def _built_image(self, recipe: Recipe, log: JobLog) -> Image:
        bases = [self.get(name, log) for name in recipe.bases]
        files = recipe.files(bases)
        tag = recipe.tag(bases, files)
        image = self._find(tag, log)
        if not image:
            # Dockerfiles that start alike take turns too, so their common layers are built once.
            start = [instruction.text for instruction in recipe.dockerfile.instructions[:2]]
            with locked(
                self._engine.id,
                digest(repr(start)),
                stop=self._stop,
                on_wait=lambda: log.progress("waiting for another image build"),
            ):
                if not self._find(tag, log):  # whoever held the lock may have built it
                    self._fetch_or_build(recipe, files, tag, log)
            image = self._require(tag, log)
        repository = recipe.build.repository
        if repository and not repository.endswith(image.repositories):
            self._try_push(tag, log)
        return image

    def _fetch_or_build(self, recipe: Recipe, files: list[str], tag: str, log: JobLog) -> None:
        if recipe.build.repository and self._try_pull(tag, log):
            return
        with log.step(f"Build {recipe.build.dockerfile}") as result:
            self._builder.build(recipe, files, tag, log)
            result.exit_code = 0

    def _try_pull(self, tag: str, log: JobLog) -> bool:
        """A repository only saves time, so a failure is no more than a note."""
        with log.step(f"Look for {tag}") as result:
            result.exit_code = 0
            try:
                registry.pull(self._engine, tag, log, self._stop)
            except MachineError as error:
                log.note(f"{error}; building it")
                return False
        return True

    def _try_push(self, tag: str, log: JobLog) -> None:
        """A fork's pull request has no right to push, and its job must still run."""
        with log.step(f"Push {tag}") as result:
            result.exit_code = 0
            try:
                registry.push(self._engine, tag, log, self._stop)
            except MachineError as error:
                log.note(f"{error}; the image is not shared")

    def _find(self, name: str, log: JobLog) -> Image | None:
        return retry(lambda: self._engine.find_image(name), log, self._stop)

    def _require(self, name: str, log: JobLog) -> Image:
        image = self._find(name, log)
        if not image:
            raise MachineError(f"the image {name} was removed as soon as it was there; run again")
        return image
