"""One shell starts a job's steps: asking the engine for each takes longer than a short step.

It also holds the output open, so a server that one step starts can print until the job ends.
"""

import os
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future
from queue import SimpleQueue

from ci_matrix.cancellation import background
from ci_matrix.machines.docker.container import Container
from ci_matrix.machines.docker.process import Process
from ci_matrix.machines.sandbox import CONTROL, Output
from ci_matrix.runner import steps

# Prints, among other things, how many processes the container has lost for want of memory.
MEMORY_EVENTS = "cat /sys/fs/cgroup/memory.events /sys/fs/cgroup/memory/memory.oom_control"
EARLIER_EVENTS = f"/{CONTROL}/memory"  # the same, from before the latest step

# - In a session of its own, a step can be killed with all its children, and without the rest.
# - Opening the output anew keeps a step that makes it non-blocking from breaking the next.
# - If the job may end here, children that are still printing get a second, as without a container.
_LOOP = f"""
exec 2>/dev/null
command -v setsid >/dev/null && set -- setsid
while read -r ci_matrix_script ci_matrix_mark ci_matrix_last; do
  {MEMORY_EVENTS} >{EARLIER_EVENTS}
  (command exec >>/proc/self/fd/1; exec "$@" sh "$ci_matrix_script" </dev/null 2>&1)
  ci_matrix_code=$?
  if [ "$ci_matrix_code$ci_matrix_last" != 0 ] && read -r ci_matrix_pid </{CONTROL}/{steps.PID_FILE}
  then
    for _ in 0 1 2 3 4 5 6 7 8 9; do kill -0 "-$ci_matrix_pid" && sleep 0.1 || break; done
  fi
  printf '%s%03d' "$ci_matrix_mark" "$ci_matrix_code"
done
"""
_DIGITS = 3
_LOST = 125  # the exit code of a step whose shell ended before it could say


class Launcher:
    def __init__(self, container: Container, env: Mapping[str, str], output: Output) -> None:
        self._container = container
        self._mark = f"\x1e{os.urandom(16).hex()}"
        self._codes: SimpleQueue[int | None] = SimpleQueue()
        with container.engine.translate_errors("run in the container"):
            self._shell = Process(container, ["sh", "-c", _LOOP], env, tty=False)
        self._reading: Future[None] = background(lambda: self._read(output))
        self._reading.add_done_callback(lambda _: self._codes.put(None))

    @property
    def has_ended(self) -> bool:
        return self._reading.done()

    def run(self, script: str, last: bool) -> int:
        with self._container.engine.translate_errors("run in the container"):
            self._shell.send(f"{script} {self._mark} {'last' if last else ''}\n".encode())
            if (code := self._codes.get()) is not None:
                return code
            self._reading.result()
            self.close()
            return self._container.exit_code(self._shell.id) or _LOST

    def close(self) -> None:
        self._shell.close()

    def _read(self, output: Output) -> None:
        for item in separate(self._shell.output, self._mark.encode()):
            output(item) if isinstance(item, bytes) else self._codes.put(item)


def separate(chunks: Iterable[bytes], mark: bytes) -> Iterator[bytes | int]:
    """The steps' output, and the exit code that follows each mark, however the stream is cut."""
    held = b""
    for chunk in chunks:
        data = held + chunk
        while 0 <= (start := data.find(mark)) <= len(data) - len(mark) - _DIGITS:
            end = start + len(mark) + _DIGITS
            yield data[:start]
            yield int(data[end - _DIGITS : end])
            data = data[end:]
        start = data.rfind(mark[:1], -len(mark) - _DIGITS)
        held = data[start:] if start >= 0 and mark.startswith(data[start:][: len(mark)]) else b""
        yield data[: len(data) - len(held)]
    yield held
