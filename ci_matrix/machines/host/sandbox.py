"""A try with no container, in a private copy of the working tree. Any system that has sh."""

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, wait
from contextlib import ExitStack, suppress
from pathlib import Path

from ci_matrix.cancellation import Stop, background
from ci_matrix.errors import MachineError
from ci_matrix.machines.sandbox import CONTROL, LOW_DISK, Contents, Output, Terminal
from ci_matrix.matrix.job import Job
from ci_matrix.runner import steps
from ci_matrix.runner.log import Log
from ci_matrix.runner.places import locked
from ci_matrix.workspace import artifacts, disk, tars
from ci_matrix.workspace.tars import Member

# Set in git hooks. They would lead a step's git back to the real repository.
_GIT_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")


def find_sh() -> str:
    if sys.platform == "win32" and (git := shutil.which("git")):
        for folder in Path(git).parents:  # the `bash` on Windows' own PATH is WSL's
            if (folder / "bin" / "sh.exe").exists() and (folder / "usr").exists():
                return str(folder / "bin" / "sh.exe")
    if found := shutil.which("sh") or shutil.which("sh", path=os.defpath):
        return found
    raise MachineError("jobs need `sh`, and there is none; on Windows, install Git for Windows")


class HostSandbox:
    def __init__(self, job: Job, top: Path, project: str, log: Log, stop: Stop) -> None:
        self.workspace = (top / project).as_posix()
        self.control = (top / CONTROL).as_posix()
        self.cpus = os.cpu_count() or 1
        self._job, self._top, self._log, self._stop = job, top, log, stop
        self._env: dict[str, str] = {}
        self._started: list[tuple[subprocess.Popen[bytes], Future[None]]] = []
        self._cleanup = ExitStack()

    def open(self, contents: Contents, env: Mapping[str, str]) -> None:
        top, stop = self._top, self._stop
        self._cleanup.enter_context(
            locked(
                str(top), stop=stop, waiting=lambda: self._log.progress("waiting for its folder")
            )
        )
        self._cleanup.callback(disk.remove, top)
        disk.remove(top)
        for folder, archive in contents.caches.items():
            disk.unpack(tars.read(archive), self._locate(folder), stop)
        disk.unpack(tars.read(contents.sources.archive), top, stop)
        disk.unpack(artifacts.members(contents.artifacts), Path(self.workspace), stop)
        files = (tars.file(name, text.encode()) for name, text in contents.control.items())
        disk.unpack(files, top / CONTROL, stop)
        inherited = {name: os.environ[name] for name in os.environ if name not in _GIT_VARIABLES}
        self._env = {**inherited, "GIT_CEILING_DIRECTORIES": str(top), **env}

    def execute(self, script: str, output: Output) -> int:
        process = subprocess.Popen(
            [find_sh(), f"{self.control}/{script}"],
            cwd=self._top,
            env=self._env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            bufsize=0,
            start_new_session=True,
        )
        copying = background(lambda: _copy(process, output))
        self._started.append((process, copying))
        if self._stop.reason:  # `close` may have come and gone
            _kill(process)
        code = process.wait()
        if wait([copying], timeout=1).done:  # else a server that the step started has the pipe
            copying.result()
        return code if code >= 0 else 128 - code

    def kill_step(self) -> None:
        for process, _ in self._started[-1:]:
            _kill(process)

    def diagnose(self, exit_code: int) -> str:
        program = steps.program(self._job)
        probe = [find_sh(), "-c", 'command -v "$0"', program]
        if (
            exit_code == 127
            and subprocess.run(probe, env=self._env, capture_output=True).returncode
        ):
            raise MachineError(f"this machine has no {program}; install it, or set `shell`")
        if shutil.disk_usage(self._top).free < LOW_DISK:
            raise MachineError(f"the disk that holds {self._top} is full; free some space")
        return ""

    def interact(self, script: str, terminal: Terminal) -> int:
        with subprocess.Popen([find_sh(), f"{self.control}/{script}"], env=self._env) as shell:
            try:
                return self._stop.result(background(shell.wait))
            finally:
                shell.kill()

    def read(self, path: str) -> Iterator[Member]:
        return disk.walk(self._locate(path))

    def close(self) -> None:
        with self._cleanup:
            for process, _ in self._started:
                _kill(process)
                process.wait()
            wait([copying for _, copying in self._started], timeout=1)

    def _locate(self, path: str) -> Path:
        return Path(self.workspace) / (Path(path).expanduser() if path[:2] == "~/" else path)


def _copy(process: subprocess.Popen[bytes], output: Output) -> None:
    assert process.stdout
    with process.stdout:
        try:
            for chunk in tars.chunks(process.stdout):
                output(chunk)
        except OSError:  # the log cannot be written
            _kill(process)
            raise


def _kill(process: subprocess.Popen[bytes]) -> None:
    if sys.platform == "win32":
        if process.poll() is None:
            subprocess.run(["taskkill", "/F", "/T", "/PID", str(process.pid)], capture_output=True)
    else:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
