"""What a CI job spends on getting the tool: from the plan job's bundle, beside installing with pip.

    python benchmarks/ci_start.py [ANOTHER_PYTHON]

Each case runs the generated install script and then the job's first command. pip needs a package
index. The time that a provider takes to deliver the bundle is not included.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent
ROUNDS = 5
SCRIPT = (REPOSITORY / "templates/install.sh.j2").read_text()


def start_job(scratch: Path, python: Path, command: str, bundle: Path | None = None) -> float:
    """Seconds, on a runner that has this Python and empty caches."""
    folder = Path(tempfile.mkdtemp(dir=scratch))
    environment = os.environ | {
        "PATH": f"{python.parent}{os.pathsep}{os.defpath}",
        "RUNNER_TEMP": str(folder),
        "PIP_CACHE_DIR": str(folder / "pip"),
        "CI_MATRIX_INSTALL": str(REPOSITORY),
        "CI_MATRIX_REGISTRY": "",
        "CI_MATRIX_BUNDLE": str(bundle or ""),
    }
    start = time.perf_counter()
    done = subprocess.run(
        ["bash", "-eo", "pipefail", "-c", f'{SCRIPT}\n"$tool/path/ci-matrix" {command}'],
        cwd=REPOSITORY,
        env=environment,
        check=True,
        stdout=subprocess.PIPE,
        text=True,
    )
    if bundle and "with pip" in done.stdout:
        sys.exit(f"the bundle was not used with {python}")
    return time.perf_counter() - start


def main() -> None:
    python = Path(sys.executable).resolve()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        bundle = scratch / "ci-matrix.zip"
        start_job(scratch, python, f"ci pack {bundle}")
        cases = {"venv and pip": (python, None), "the bundle": (python, bundle)}
        for other in sys.argv[1:]:
            cases["the bundle, on another Python"] = (Path(other), bundle)
        command = "ci describe py3.11-gcc12-cpu-debian12-build"
        rounds = [
            {case: start_job(scratch, on, command, file) for case, (on, file) in cases.items()}
            for _ in range(ROUNDS)
        ]
        for case in cases:
            print(f"{case:32}{statistics.median(one[case] for one in rounds):6.1f} s")
        print(f"the bundle is {bundle.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
