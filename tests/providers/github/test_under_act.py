"""The generated GitHub workflows, run for real by act. Only GitHub's own actions are stand-ins."""

import json
import subprocess
import tarfile
from dataclasses import dataclass
from pathlib import Path

import pytest

from ci_matrix.providers.github.render import ACTIONS
from tests.conftest import tool
from tests.providers.hosted import SECRET, machine_environment, regenerate, seen, set_up

pytestmark = pytest.mark.usefixtures("engine")


@dataclass
class Run:
    results: dict  # by job id, for the jobs that started
    output: dict
    store: Path

    def record(self, job):
        return json.loads((self.store / f"results-{job}/run.json").read_text())["jobs"][0]

    def log(self, job):
        return (self.store / f"results-{job}" / self.record(job)["log"]).read_text()


def act(project, pipeline, event, payload):
    work = project.root.parent
    (work / "store").mkdir()
    (work / "event.json").write_text(json.dumps(payload))
    command = [tool("act"), event, "--json", "-e", work / "event.json"]
    command += [
        "-W",
        f".github/workflows/ci-matrix-{pipeline}.yml",
        "-P",
        "ubuntu-24.04=-self-hosted",
    ]
    command += ["--pull=false", "--action-offline-mode", "--no-cache-server"]
    command += ["--cache-server-addr=127.0.0.1", "--artifact-server-addr=127.0.0.1"]
    command += ["--container-daemon-socket=-", f"--action-cache-path={work}/act"]
    command += [f"--env=STORE={work}/store", f"--secret=TOKEN={SECRET}"]
    for action in ACTIONS.values():
        reference = action.split()[0]
        stand_in = Path(__file__).parent / reference.partition("@")[0]
        if stand_in.exists():
            command.append(f"--local-repository={reference}={stand_in}")
    environment = machine_environment() | {"ACT_DISABLE_VERSION_CHECK": "1"}
    done = subprocess.run(
        command, cwd=project.root, env=environment, capture_output=True, text=True
    )
    run = Run({}, {}, work / "store")
    for line in (done.stdout + done.stderr).splitlines():
        entry = json.loads(line) if line.startswith("{") else {"msg": line}
        job = entry.get("jobID")
        run.output[job] = run.output.get(job, "") + entry["msg"].rstrip("\n") + "\n"
        if "jobResult" in entry:
            run.results[job] = entry["jobResult"]
    print(*run.output.values())
    return run


def pull_request(project, base="0" * 40, branch="fix"):
    head = {"ref": branch, "sha": project.git("rev-parse", "HEAD")}
    payload = {"number": 1, "pull_request": {"number": 1, "head": head, "base": {"sha": base}}}
    return act(project, "pr", "pull_request", payload)


def succeeded(*jobs):
    return dict.fromkeys(("plan", *jobs, "gate"), "success")


def test_a_green_run_matches_a_local_run(project, wheel):
    set_up(project, wheel)
    run = pull_request(project)
    assert run.results == succeeded("cpu-build", "cpu-test")
    assert "2 of 2 planned jobs passed" in run.output["gate"]
    assert (run.store / "downloads").read_text() == "cpu-test artifacts-cpu-build\n"
    assert (run.store / "cache-keys").read_text().startswith("ci-matrix/cpu-build/")
    assert list((run.store / "results-cpu-test/junit").rglob("*.xml"))
    assert "::group::Compile" in run.output["cpu-build"]

    options = "--pipeline", "pr", "--branch", "fix", "--json"
    local = project.process("run", *options, env={"TOKEN": SECRET}).ok().json()["jobs"]
    assert {job["name"]: job["status"] for job in local if job["status"] != "skipped"} == {
        name: run.record(name)["status"] for name in ("cpu-build", "cpu-test")
    }
    (test,) = (job for job in local if job["name"] == "cpu-test")
    assert seen(Path(test["log"]).read_text()) == seen(run.log("cpu-test"))
    assert {"seen LEVEL=3.10", "seen CI_MATRIX_BRANCH=fix"} < set(seen(run.log("cpu-test")))
    assert r"seen ${{ x }} \ << y >> /workspace" in run.log("cpu-test")
    assert SECRET not in run.log("cpu-test")

    def members(path):
        with tarfile.open(path) as tar:
            return sorted((m.name, m.mode, m.size, m.linkname) for m in tar)

    (local_tar,) = (project.root / ".ci-matrix/runs").rglob("*.tar")
    assert members(local_tar) == members(run.store / "artifacts-cpu-build/cpu-build.tar")


def test_a_failed_build_fails_the_gate_and_says_how_to_reproduce_it(project):
    base = set_up(project)
    project.write("src/broken", "").commit()
    run = pull_request(project, base)
    assert run.results == {"plan": "success", "cpu-build": "failure", "gate": "failure"}
    (command,) = (line for line in run.output["cpu-build"].splitlines() if "ci-matrix run" in line)
    again = project.process(*command.split()[1:], "--json")
    assert (again.code, again.json()["jobs"][0]["status"]) == (1, "failed")


def test_a_failed_unstable_job_blocks_only_what_needs_it(project):
    more = """
  preview:
    image: none
    jobs:
      build: {unstable: true, steps: exit 1}
      test: {unstable: true, needs: build, steps: "true"}
      later: {after: build, steps: "true"}
"""
    base = set_up(project, more=more)
    run = pull_request(project, base)
    assert run.record("preview-build")["status"] == "failed"
    assert run.results.keys() == {"plan", "preview-build", "preview-later", "gate"}
    assert run.results["preview-later"] == run.results["gate"] == "success"


def test_stale_files_fail_the_gate_and_run_nothing(project):
    set_up(project)
    project.disabled("cpu-test").commit()
    run = pull_request(project)
    assert run.results == {"plan": "failure", "gate": "failure"}
    assert "ci-matrix-pr.yml is out of date" in run.output["plan"]


def test_a_broken_matrix_fails_the_gate(project):
    set_up(project)
    project.matrix("matrices: 1").commit()
    assert pull_request(project).results == {"plan": "failure", "gate": "failure"}


def test_a_change_outside_the_paths_passes_the_gate_and_runs_nothing(project):
    base = set_up(project)
    project.write("README", "words").commit()
    run = pull_request(project, base)
    assert run.results == succeeded()
    assert "0 of 0 planned jobs passed" in run.output["gate"]


def test_an_excepted_branch_runs_the_disabled_jobs_whatever_changed(project):
    base = set_up(project)
    assert pull_request(project, base, "rocm/fix").results == succeeded("rocm-build", "rocm-test")


def test_the_gate_reports_with_everything_disabled(project):
    set_up(project)
    regenerate(project.disabled("*"))
    assert pull_request(project).results == succeeded()


def test_a_manual_run_takes_a_pattern_and_fetches_from_several_needs(project):
    more = """
  pack:
    image: none
    jobs:
      a: {steps: touch a, artifacts: a}
      b: {steps: touch b, artifacts: b}
      all: {needs: [a, b], steps: ls a b}
"""
    set_up(project, more=more)
    run = act(project, "manual", "workflow_dispatch", {"inputs": {"pattern": "*-all"}})
    assert run.results == succeeded("pack-a", "pack-b", "pack-all")
