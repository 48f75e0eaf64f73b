import pytest

from tests.providers.github.api.fake_github import REPO
from tests.remote.world import JOBS, Ran, failure, retest

BROKEN = {"cpu-test": failure(), "cuda-test": Ran("timed_out"), "rocm-test": Ran("cancelled")}


def test_every_failed_job_of_the_newest_run_is_rerun(project, github):
    github.add_run(BROKEN)
    run = github.add_run(BROKEN)
    assert "Rerunning 3 jobs of pipeline pr" in retest(project).ok().out
    assert github.writes == [("POST", f"{REPO}/actions/runs/{run['id']}/rerun-failed-jobs", None)]


def test_one_job_is_rerun_alone_by_its_configs_name(project, github):
    run = github.add_run(BROKEN)
    job = next(job for job in github.jobs[run["id"]] if job["name"] == "cuda-test")
    retest(project, "CUDA").ok()
    assert github.writes == [("POST", f"{REPO}/actions/jobs/{job['id']}/rerun", None)]


def test_github_takes_every_failed_job_for_several_and_says_so(project, github):
    github.add_run(BROKEN)
    done = retest(project, "c*").ok()
    assert ("- rocm-test" in done.out, "it took 1 more" in done.err) == (True, True)


def test_a_failed_plan_is_rerun_for_the_commit_that_is_checked_out(project, github):
    broken = {**dict.fromkeys(JOBS, Ran("skipped")), "ci-matrix plan (pr)": failure()}
    github.add_run(broken, sha=project.commit())
    assert "- ci-matrix plan (pr)" in project.cli("retest").ok().out
    assert len(github.asked("/rerun-failed-jobs")) == 1


def test_a_second_retest_must_wait(project, github):
    github.add_run(BROKEN)
    retest(project).ok()
    done = retest(project)
    assert (done.code, "try again when it has ended" in done.err) == (3, True)
    assert len(github.writes) == 1


@pytest.mark.parametrize(
    ("run", "arguments", "code", "message"),
    [
        ({}, [], 0, "No job of pull request 7 (aaaaaaa) has failed"),
        ({"changed": BROKEN}, ["--dry-run"], 0, "Would rerun 3 jobs"),
        ({"changed": BROKEN}, ["cpu", "*-build"], 2, "these failed: cpu-test, cuda-test"),
        ({"changed": BROKEN | {"cpu-build": Ran(None)}}, [], 3, "it has not finished"),
        ({"names": (), "conclusion": "action_required"}, [], 3, "a maintainer's approval"),
        ({"names": (), "conclusion": "startup_failure"}, [], 3, "push a new commit"),
    ],
)
def test_nothing_is_started_when(project, github, run, arguments, code, message):
    github.add_run(**run)
    done = retest(project, *arguments)
    assert (done.code, message in done.out + done.err, github.writes) == (code, True, [])
