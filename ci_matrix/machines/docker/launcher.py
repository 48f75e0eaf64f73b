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
from ci_matrix.machines.machine import Output
from ci_matrix.machines.step_scripts import FOLDER, PID_FILE

# Prints, among other things, how many processes the container has lost for want of memory.
MEMORY_EVENTS = "cat /sys/fs/cgroup/memory.events /sys/fs/cgroup/memory/memory.oom_control"
EARLIER_EVENTS = f"/{FOLDER}/memory"  # the same, from before the latest step

# Reads a script's path, runs it, and prints a random mark and the exit code into the same output.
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
  if [ "$ci_matrix_code$ci_matrix_last" != 0 ] && read -r ci_matrix_pid </{FOLDER}/{PID_FILE}
  then
    for _ in 0 1 2 3 4 5 6 7 8 9; do kill -0 "-$ci_matrix_pid" && sleep 0.1 || break; done
  fi
  printf '%s%03d' "$ci_matrix_mark" "$ci_matrix_code"
done
"""
_DIGITS = 3
_LOST = 125  # the exit code of a step whose shell died before it reported one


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
        """Run a script and return its exit code. `last` says that no step follows it."""
        with self._container.engine.translate_errors("run in the container"):
            self._shell.send(f"{script} {self._mark} {'last' if last else ''}\n".encode())
            code = self._codes.get()
            if code is not None:
                return code
            self._reading.result()
            self.close()
            return self._container.exit_code(self._shell.id) or _LOST

    def close(self) -> None:
        self._shell.close()

    def _read(self, output: Output) -> None:
        for item in separate(self._shell.output, self._mark.encode()):
            if isinstance(item, bytes):
                output(item)
            else:
                self._codes.put(item)


def separate(chunks: Iterable[bytes], mark: bytes) -> Iterator[bytes | int]:
    """The steps' output, and the exit code that follows each mark, however the stream is cut."""
    held = b""
    for chunk in chunks:
        data = held + chunk
        while True:
            start = data.find(mark)
            end = start + len(mark) + _DIGITS
            if start < 0 or end > len(data):
                break
            yield data[:start]
            yield int(data[end - _DIGITS : end])
            data = data[end:]
        # The end of the data may be the start of a mark, so it waits for the next chunk.
        start = data.rfind(mark[:1], -len(mark) - _DIGITS)
        held = b""
        if start >= 0 and mark.startswith(data[start : start + len(mark)]):
            held = data[start:]
        yield data[: len(data) - len(held)]
    yield held
