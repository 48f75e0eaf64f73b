"""Making a job's sandbox ready: its GPUs, its image, its files and its variables."""

import os
import platform
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path, PurePosixPath

from ci_matrix.errors import CiMatrixError, MachineError, count_of
from ci_matrix.machines.docker.images.image import Image
from ci_matrix.machines.gpus import finding
from ci_matrix.machines.gpus.access import VISIBLE, Device, access
from ci_matrix.machines.gpus.leases import lease
from ci_matrix.machines.host.sandbox import HostSandbox
from ci_matrix.machines.sandbox import Contents, Sandbox, UnfitError
from ci_matrix.matrix.job import Gpu, Job
from ci_matrix.runner import cleaning, steps
from ci_matrix.runner.log import Log
from ci_matrix.runner.places import JOB_LABEL, digest, folder_name, user_folder
from ci_matrix.runner.retrying import retrying
from ci_matrix.runner.session import Session
from ci_matrix.workspace import artifacts


class Provision:
    def __init__(self, session: Session, job: Job, log: Log) -> None:
        self._session, self._job, self._log = session, job, log
        self._contained = session.in_container(job)

    def image(self) -> Image | None:
        if self._contained and self._job.image:
            return self._session.images.get(self._job.image, self._log)
        return None

    def check_system(self) -> None:
        """A pass on Linux says nothing of a job for macOS. In CI, the provider has chosen."""
        runner = self._session.runners.get(self._job.runner)
        wanted, here = runner and runner.system, platform.system().replace("Darwin", "macOS")
        if wanted and wanted != here and self._session.settings.ci_cache is None:
            raise UnfitError(f"its runner is {wanted}, and this machine is {here}")

    def gpus(self) -> list[Device]:
        """All that the job may choose from. Raises NoGpuError if they are too few."""
        session, job, kind = self._session, self._job, self._job.gpu
        if kind is Gpu.NONE:
            return []
        if (kind, self._contained) not in session.gpus:
            session.gpus[kind, self._contained] = (
                finding.on_engine(kind, session.engine, self._image_id, session.labels)
                if self._contained
                else finding.on_host(kind)
            )
        devices = finding.visible(kind, session.gpus[kind, self._contained])
        session.usable_gpus[kind] = len(devices)
        if len(devices) < job.gpus:
            wanted = count_of(job.gpus, f"{kind} GPU")
            raise finding.NoGpuError(f"it needs {wanted}, and {len(devices)} can be used here")
        return devices

    def _image_id(self) -> str:
        image = self.image()
        assert image
        return image.id

    def caches(self) -> dict[str, Path]:
        """The archive for each folder. With no container, folders outside last by themselves."""
        given, job = self._session.settings.ci_cache, self._job
        store = given or cleaning.caches_folder(self._session.root) / folder_name(job.name)
        return {
            folder: store / f"{digest(folder, self._contained)[:16]}.tar"
            for folder in job.cache
            if given or self._contained or not _is_outside(folder)
        }

    @contextmanager
    def sandbox(self, gpus: list[Device], handed: Mapping[str, Path]) -> Iterator[Sandbox]:
        session, job, log = self._session, self._job, self._log
        artifacts.check(handed)
        with ExitStack() as held:
            if gpus:
                local = not self._contained or session.engine.is_local
                machine = platform.node() if local else session.engine.id
                waiting = partial(log.progress, "waiting for a GPU")
                gpus = held.enter_context(lease(machine, gpus, job.gpus, session.stop, waiting))
            self._remark()
            log.progress("copying the sources")
            sandbox = retrying(lambda: self._open(gpus, handed), log, session.stop)
            held.callback(self._close, sandbox)
            yield sandbox

    def _remark(self) -> None:
        for note in self._session.stop.result(self._session.sources).notes:
            self._log.note(note)
        if not self._contained:
            why = "--host" if self._job.image else "the job has no image"
            self._log.note(f"running on this machine, with no container ({why})")
        for name in self._job.secrets:
            if not os.environ.get(name):
                self._log.note(f"the secret {name} is not set here")

    def _open(self, gpus: list[Device], handed: Mapping[str, Path]) -> Sandbox:
        session, job = self._session, self._job
        sources, image = session.sources.result(), self.image()
        sandbox = self._container(image, gpus) if image else self._folder(sources.folder)
        control = dict(steps.control_files(job, sandbox.workspace, sandbox.control))
        env = steps.sandbox_variables(sandbox.control, sandbox.cpus)
        if image and (lending := session.settings.lending).to_steps and lending.ca_bundle:
            from ci_matrix.machines.docker.images.ca_bundle import for_steps

            files, pointers = for_steps(lending.ca_bundle, sandbox.control)
            control, env = control | files, env | pointers
        if gpus and not image:  # in a container, they are the only ones there
            chosen = (gpu.id if job.gpu is Gpu.CUDA else gpu.index for gpu in gpus)
            env[VISIBLE[job.gpu]] = ",".join(chosen)
        env |= steps.variables(job, session.origin)
        env |= {name: os.environ[name] for name in job.secrets if name in os.environ}
        caches = {folder: path for folder, path in self.caches().items() if self._is_sound(path)}
        try:
            sandbox.open(Contents(caches, sources, handed, control), env)
        except BaseException:
            with suppress(MachineError):
                sandbox.close()
            raise
        return sandbox

    def _is_sound(self, cache: Path) -> bool:
        try:
            artifacts.check({"the cache": cache} if cache.exists() else {})
        except CiMatrixError:
            self._log.note(f"the cache {cache} is damaged, so the job starts without it")
            return False
        return cache.exists()

    def _container(self, image: Image, gpus: list[Device]) -> Sandbox:
        from ci_matrix.machines.docker.container import Container
        from ci_matrix.machines.docker.options import Options
        from ci_matrix.machines.docker.sandbox import ContainerSandbox

        session, job, engine = self._session, self._job, self._session.engine
        keep_groups = engine.is_podman and engine.has_security("rootless")
        given = access(gpus, engine.has_security("selinux"), keep_groups)
        container = Container(engine, job.name, session.labels | {JOB_LABEL: job.name})
        options = Options(job.docker, given, session.root)
        return ContainerSandbox(job, container, image, options, session.stop)

    def _folder(self, project: str) -> Sandbox:
        """Build tools write their paths into what they make, so a config's jobs have the same."""
        root = self._session.root
        in_ci = self._session.settings.ci_cache is not None  # where they are on several machines
        home = user_folder() / "ci" / root.name if in_ci else cleaning.host_folder(root)
        top = home / folder_name(self._job.config)
        return HostSandbox(self._job, top, project, self._log, self._session.stop)

    def _close(self, sandbox: Sandbox) -> None:
        try:
            sandbox.close()
        except (MachineError, OSError) as error:  # the job's own result still stands
            self._log.note(f"{error}; the next run or `ci-matrix clean` removes what is left")


def _is_outside(folder: str) -> bool:
    path = PurePosixPath(folder)
    return folder.startswith(("/", "~/")) or Path(folder).is_absolute() or ".." in path.parts
