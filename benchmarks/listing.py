"""Whole processes side by side on the same jobs: ci-matrix, `nox --list` and `tox list`.

    pip install . nox tox && python benchmarks/listing.py

Use an ordinary install, not an editable one, so that all three start from compiled modules.
"""

import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

BIN = Path(sys.executable).parent
ROUNDS = 21
SLOW_ROUNDS = 5

MATRIX = """
install: .
values:
  accel: {facts}
runners:
  cuda: {{github: [self-hosted, cuda], circleci: gpu.nvidia.small.gen2}}
defaults: {{timeout: 30m}}
matrices:
  main:
    name: "{{{{ python }}}}-{{{{ compiler }}}}-{{{{ accel }}}}-{{{{ os }}}}"
    axes: {axes}
    image:
      dockerfile: "images/{{{{ accel.gpu }}}}.Dockerfile"
      args: {{CXX: "{{{{ compiler }}}}", PYTHON: "{{{{ python }}}}"}}
    env: {{CXX: "{{{{ compiler }}}}", BUILD_ENVIRONMENT: "{{{{ config }}}}"}}
    jobs:
      build:
        steps: ["cmake -B build -DACCEL={{{{ accel }}}}", cmake --build build]
        artifacts: [build]
      test:
        needs: [build]
        gpu: "{{{{ accel.gpu }}}}"
        steps: [ctest --test-dir build]
"""

NOXFILE = """
import nox
{parameters}
def build(session, python_, compiler, accel, os): session.run("cmake", "--build", "build")
{parameters}
def test(session, python_, compiler, accel, os): session.run("ctest")
"""


def write_project(folder: Path, jobs: int) -> Path:
    axes = {
        "python": [f"py3{n}" for n in range(10, 15)],
        "compiler": ["gcc12", "gcc13", "clang15", "clang16"],
        "accel": ["cpu", "cuda11", "cuda12", "cuda13", "cuda14"],
        "os": [f"os{n}" for n in range(jobs // 200)],
    }
    facts = {value: {"gpu": "none" if value == "cpu" else "cuda"} for value in axes["accel"]}
    (folder / "configs").mkdir(parents=True)
    text = MATRIX.format(axes=json.dumps(axes), facts=json.dumps(facts))
    (folder / "configs/matrix.yaml").write_text(text)
    names = {"python": "python_"}  # nox gives `python` a meaning of its own
    parameters = "".join(f"@nox.parametrize({names.get(a, a)!r}, {v})\n" for a, v in axes.items())
    (folder / "noxfile.py").write_text(NOXFILE.format(parameters=parameters + "@nox.session"))
    factors = "-".join("{" + ",".join(values) + "}" for values in axes.values())
    (folder / "tox.ini").write_text(f"[tox]\nenv_list = {factors}-{{build,test}}\n")
    return folder


def write_disabled(folder: Path, globs: int) -> Path:
    """Different globs of three shapes, each matching a few of the 10,000 jobs."""
    write_project(folder, 10_000)
    shapes = ("py3{}-*-{}-os{}-{}", "*3{}-gcc*{}-os{}-{}*", "py3{}*-clang1?-{}-os{}-{}")
    accels = ("cpu", "cuda11", "cuda12", "cuda13")
    every = itertools.product(range(50), shapes, range(10, 15), accels, ("build", "test"))
    lines = [shape.format(python, accel, n, job) for n, shape, python, accel, job in every]
    (folder / "disabled.original").write_text("\n".join(lines[:globs]) + "\n")
    return folder


def measure(folder: Path, command: str) -> tuple[float, float]:
    """Milliseconds on the clock, and peak megabytes."""
    for generated in folder.glob(".*/**/*.yml"):
        generated.unlink()  # so that `generate` writes every time
    for original in folder.glob("disabled.original"):  # and so that `disable` does
        (folder / "disabled-configs.txt").write_text(original.read_text())
    program, *arguments = command.split()
    start = time.perf_counter()
    process = subprocess.Popen(
        [BIN / program, *arguments],
        cwd=folder,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed")
    return (time.perf_counter() - start) * 1000, usage.ru_maxrss / 1024


def compare(cases: dict[str, tuple[Path, str]], count: int = ROUNDS) -> None:
    """Interleaved, so that a busy moment hits all alike. The first case is the yardstick."""
    rounds = [{name: measure(*case) for name, case in cases.items()} for _ in range(count)]
    times = {name: statistics.median(one[name][0] for one in rounds) for name in cases}
    yardstick = next(iter(times.values()))
    for name, median in times.items():
        peak = max(one[name][1] for one in rounds)
        print(f"{name:38}{median:7.0f} ms{median / yardstick:7.2f} x{peak:6.0f} MB")
    print()


def disabled(scratch: Path) -> None:
    print()
    lists = {n: write_disabled(scratch / f"globs-{n}", n) for n in (0, 500, 5000)}
    cases = {f"list, 10,000 jobs, {n:,} globs": (lists[n], "ci-matrix list") for n in lists}
    cases["disable --where, 5,000 of 10,000"] = (lists[0], "ci-matrix disable --where job=test")
    cases["enable --where, under 5,000 globs"] = (lists[5000], "ci-matrix enable --where job=test")
    compare(cases, SLOW_ROUNDS)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        sizes = {
            jobs: write_project(Path(scratch, str(jobs)), jobs) for jobs in (400, 1000, 10_000)
        }
        commands = ["nox --list", "tox list", "ci-matrix list --json", "ci-matrix generate"]
        compare({f"{command}, 400 jobs": (sizes[400], command) for command in commands})
        compare(
            {f"ci-matrix list, {n:,} jobs": (sizes[n], "ci-matrix list") for n in (1000, 10_000)}
        )
        disabled(Path(scratch))


if __name__ == "__main__":
    main()
