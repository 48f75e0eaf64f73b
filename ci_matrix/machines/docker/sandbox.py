"""A try in a container. Everything is copied in and out, so the engine may be anywhere."""

import math
import os
import posixpath
import re
import tarfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain

from ci_matrix.cancellation import Stop
from ci_matrix.errors import MachineError
from ci_matrix.machines.docker.account import SPARE_HOME, Account, account
from ci_matrix.machines.docker.connection import FULL_DISK
from ci_matrix.machines.docker.container import Container
from ci_matrix.machines.docker.images.image import Image
from ci_matrix.machines.docker.launcher import EARLIER_EVENTS, MEMORY_EVENTS, Launcher
from ci_matrix.machines.docker.options import Options
from ci_matrix.machines.docker.terminal import interact
from ci_matrix.machines.sandbox import CONTROL, LOW_DISK, Contents, Output, Terminal
from ci_matrix.matrix.job import Job
from ci_matrix.runner import steps
from ci_matrix.workspace import artifacts, tars
from ci_matrix.workspace.sources import WORKSPACE
from ci_matrix.workspace.tars import Member

_KILL = 'read -r pid <"$1"; kill -KILL "-$pid" "$pid"'
_DIAGNOSE = f"""
command -v "$1" >/dev/null || echo no-shell
{MEMORY_EVENTS}
cat {EARLIER_EVENTS}
stat -f -c 'free %a %S %b' "$2/"
echo answered
"""


class ContainerSandbox:
    workspace = f"/{WORKSPACE}"
    control = f"/{CONTROL}"

    def __init__(
        self, job: Job, container: Container, image: Image, options: Options, stop: Stop
    ) -> None:
        self.cpus = math.ceil(job.docker.cpus or container.engine.cpus)
        self._job, self._container, self._image = job, container, image
        self._options, self._stop = options, stop
        self._launcher: Launcher | None = None
        self._account = Account((0, 0), "/root")
        self._project = WORKSPACE
        self._env: dict[str, str] = {}

    def open(self, contents: Contents, env: Mapping[str, str]) -> None:
        container, user = self._container, self._job.docker.user
        container.create(self._image.id, self._options.host_config(), user)
        self._account = account(container, user or self._image.user, self._image.home)
        self._project = contents.sources.folder
        self._env = {"HOME": self._account.home, **env}
        container.put(self._stop.checking(self._archive(contents)))
        self._stop.check()
        container.start()

    def _archive(self, contents: Contents) -> Iterator[bytes]:
        owner, project, sources = self._account.owner, self._project, contents.sources.archive
        control = [tars.folder(CONTROL), tars.folder(SPARE_HOME[1:])]
        control += (
            tars.file(f"{CONTROL}/{n}", text.encode()) for n, text in contents.control.items()
        )
        if project != WORKSPACE:
            control.append(Member(tars.header(WORKSPACE, tarfile.SYMTYPE, 0o777, 0, link=project)))
        yield from tars.encode(self._account.files)
        yield from tars.encode(chain(control, self._unmounted(self._caches(contents))), owner)
        if owner == (0, 0) and not self._job.docker.volumes:  # the snapshot can go as it is
            with sources.open("rb") as stream:
                for left in range(sources.stat().st_size - len(tars.END), 0, -tars.CHUNK):
                    yield stream.read(min(left, tars.CHUNK))
        else:
            yield from tars.encode(self._unmounted(tars.read(sources)), owner)
        handed = tars.under(project, artifacts.members(contents.artifacts))
        yield from tars.encode(self._unmounted(handed), owner)

    def _unmounted(self, members: Iterable[Member]) -> Iterator[Member]:
        """What is copied to where a volume is would overwrite the user's own files."""
        targets = (volume.split(":")[1] for volume in self._job.docker.volumes if ":" in volume)
        mounts = tuple(f"{posixpath.normpath(target)}/" for target in targets)
        return (member for member in members if not f"/{member.info.name}/".startswith(mounts))

    def _caches(self, contents: Contents) -> Iterator[Member]:
        ours = (f"{self._account.home[1:]}/", f"{self._project}/")
        for folder in self._job.cache:
            place = self._locate(folder)[1:]
            if folder in contents.caches:
                yield from (tars.folder(p) for p in tars.parents(place) if p.startswith(ours))
                yield from tars.under(place, tars.read(contents.caches[folder]))
            elif self._account.owner[0] and not place.startswith(ours):
                yield tars.folder(place)  # which the user could not make

    def execute(self, script: str, output: Output) -> int:
        if self._launcher is None or self._launcher.has_ended:
            self._launcher = Launcher(self._container, self._env, output)
        last = script == steps.starter(len(self._job.steps))
        return self._launcher.run(f"{self.control}/{script}", last)

    def kill_step(self) -> None:
        self._container.ask(_KILL, f"{self.control}/{steps.PID_FILE}", user="0")

    def diagnose(self, exit_code: int) -> str:
        program, found = steps.program(self._job), ""
        with suppress(MachineError):
            found = self._container.ask(_DIAGNOSE, program, self.workspace)
        if "answered" not in found:
            self._stop.sleep(1)  # the engine is the last to learn that a container has died
        state = self._container.state()
        if not (state["Running"] and state["FinishedAt"].startswith("0001")):
            if state.get("OOMKilled"):
                return self._out_of_memory()
            raise MachineError("the container was stopped from outside, or its engine shut down")
        if exit_code == 127 and "no-shell" in found:
            raise MachineError(
                f"the image {self._image.name} has no {program}; "
                "install it there, or set `shell`, as in `shell: sh -e`"
            )
        free = re.search(r"^free (\d+) (\d+) [1-9]", found, re.MULTILINE)
        if "no space left" in found or (free and int(free[1]) * int(free[2]) < LOW_DISK):
            raise MachineError(FULL_DISK)
        if counts := re.findall(r"^oom_kill (\d+)", found, re.MULTILINE):
            now, earlier, *_ = *counts, "0"
            killed = now != earlier
        else:  # with no memory left, our own question is killed too
            starved = exit_code == 137 and self._job.docker.memory and "answered" not in found
            killed = bool(starved or state.get("OOMKilled"))
        return self._out_of_memory() if killed else ""

    def _out_of_memory(self) -> str:
        limit = self._job.docker.memory
        if limit:
            return (
                f"out of memory under its limit of {limit / 2**20:,.0f} MB; raise `docker.memory`"
            )
        return "out of memory on the engine's machine; run fewer jobs at once with -j"

    def interact(self, script: str, terminal: Terminal) -> int:
        env = {"TERM": os.environ.get("TERM", "xterm"), **self._env}
        command = ["sh", f"{self.control}/{script}"]
        return interact(self._container, command, env, terminal, self._stop)

    def read(self, path: str) -> Iterator[Member]:
        return self._container.get(self._locate(path))

    def close(self) -> None:
        try:
            self._container.remove()
        finally:
            if self._launcher:
                self._launcher.close()

    def _locate(self, path: str) -> str:
        path = self._account.home + path[1:] if path[:2] == "~/" else path
        return posixpath.normpath(posixpath.join("/", self._project, path))
