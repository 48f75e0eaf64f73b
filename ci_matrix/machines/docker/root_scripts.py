"""Shell scripts of ours that work on a container's files, where sending a tar is not enough."""

import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import closing

from ci_matrix.errors import MachineError
from ci_matrix.machines.docker.container import Container
from ci_matrix.machines.docker.engine import FULL_DISK
from ci_matrix.machines.docker.process import Process
from ci_matrix.workspace.delta import Delta

_DONE = b"\0done\n"
_LONGEST_COMMAND = 60_000  # characters; every system allows more


class ScriptError(MachineError):
    """One of our scripts failed in a container, perhaps because the image lacks a program."""


def run_script(container: Container, script: str) -> bytes:
    """Run a script as root, and return what it prints. It may be long, and need not be UTF-8."""
    with (
        container.engine.translate_errors("run in the container"),
        closing(Process(container, ["sh", "-e"], {}, tty=False, user="0")) as shell,
    ):
        shell.send(os.fsencode(f"exec 2>&1\n{script}\nprintf '\\000done\\n'; exit\n"))
        output = b"".join(shell.output)
    if output.endswith(_DONE):
        return output.removesuffix(_DONE)
    said = " ".join(output[-300:].rpartition(b"\0")[2].decode(errors="replace").split())
    if "no space left" in said.lower():
        raise MachineError(FULL_DISK)
    raise ScriptError(said or "it ended early")


def delta_script(folder: str, delta: Delta) -> str:
    """The part of a delta that a tar cannot do. Empty if there is none."""
    lines = list(_commands("rm -f", delta.remove_files))
    if delta.remove_folders:
        lines.append("type rmdir")  # which fails if the image has none
        # A folder stays if it holds something else, such as what a warm job has built.
        lines += (f"{line} 2>/dev/null || :" for line in _commands("rmdir", delta.remove_folders))
    for mtime, names in delta.touch.items():
        lines += _commands(f"touch -c -d @{mtime}", names)
    if not lines:
        return ""
    return "\n".join([f"cd {shlex.quote(folder)}", *lines])


def _commands(program: str, names: Sequence[str]) -> Iterator[str]:
    words = ""
    for name in names:
        words += f" {shlex.quote(name)}"
        if len(words) > _LONGEST_COMMAND // 4:  # a character may take four bytes
            yield f"{program} --{words}"
            words = ""
    if words:
        yield f"{program} --{words}"
