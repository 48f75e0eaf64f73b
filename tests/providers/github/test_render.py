import subprocess

import pytest
import yaml

from tests.conftest import tool
from tests.providers.samples import PR, SMALL, checker, many


def test_actionlint_and_shellcheck_find_nothing(everything):
    tool("shellcheck")
    checker(everything, "actionlint")
    # actionlint does not look at the scripts of an action.
    action = yaml.safe_load(everything.read(".github/actions/ci-matrix-install/action.yml"))
    everything.write("install.sh", action["runs"]["steps"][0]["run"])
    checker(everything, "shellcheck", "--shell=bash", "install.sh")


def test_no_script_holds_a_step_or_an_expression(everything):
    for path, content in everything.files().items():
        if path.startswith(".github/"):
            top = yaml.safe_load(content)
            steps = [
                s for job in top.get("jobs", {"": top.get("runs")}).values() for s in job["steps"]
            ]
            assert not any("${{" in step.get("run", "") for step in steps)
        assert b"PRIVATE_SCRIPT" not in content or path == "configs/matrix.yaml"


def test_github_settings(everything):
    def workflow(name):
        return yaml.safe_load(everything.read(f".github/workflows/ci-matrix-{name}.yml"))

    assert workflow("pr")["on"] == {"pull_request": {"branches": ["main"]}, "merge_group": None}
    assert workflow("pr")["concurrency"]["cancel-in-progress"] is True
    assert workflow("nightly")["on"] == {"schedule": [{"cron": "*/30 3 * * 1-5"}]}
    main = workflow("main")
    assert main["on"] == {"push": {"branches": ["main", "release/**"], "tags": ["v**"]}}
    assert main["permissions"] == {"contents": "read"}
    jobs = {job["name"]: job for job in main["jobs"].values()}
    assert jobs["ci-matrix / main"]["if"] == "always()"
    assert jobs["3.1-win-build"]["runs-on"] == "windows-2025"
    assert jobs["3.1-mac-build"]["timeout-minutes"] > 60
    assert "env" not in jobs["3.1-mac-build"]["steps"][1]
    assert jobs["3.1-mac-test"]["steps"][1]["env"]["TOKEN"] == "${{ secrets.TOKEN }}"
    assert jobs["3.1-mac-docs"]["steps"][0]["with"] == {
        "persist-credentials": False,
        "fetch-depth": 0,
        "submodules": "recursive",
        "lfs": True,
    }


@pytest.mark.parametrize("start", ["", "pytorch-linux-jammy-cudnn9-distributed-"])
def test_a_thousand_jobs_fit_one_workflow(project, start):
    project.matrix(many(1000).replace("py3.11", f"{start}py3.11")).cli("generate").ok()
    assert len(project.read(PR)) < 512_000
    assert len(yaml.load(project.read(PR), yaml.CSafeLoader)["jobs"]) == 1002


@pytest.mark.parametrize(
    ("plan", "required", "results", "passes"),
    [
        ("success", "2", "success success success skipped", True),
        ("success", "2", "success success skipped", False),
        ("success", "2", "success success cancelled", False),
        ("success", "1", "success success failure", False),
        ("success", "", "success", False),
        ("cancelled", "", "cancelled skipped", False),
    ],
)
def test_the_gate_passes_only_planned_skips(project, plan, required, results, passes):
    project.matrix(SMALL).cli("generate").ok()
    script = yaml.safe_load(project.read(PR))["jobs"]["gate"]["steps"][0]["run"]
    environment = {"PLAN": plan, "REQUIRED": required, "RESULTS": results}
    done = subprocess.run([tool("bash"), "-eo", "pipefail", "-c", script], env=environment)
    assert (done.returncode == 0) is passes
