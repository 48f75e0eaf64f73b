"""Whether this machine can stand in for a job's runner, and in which image."""

import json
import platform

import pytest

HERE, ELSEWHERE = ("amd64", "arm64") if platform.machine() == "x86_64" else ("arm64", "amd64")


def define(bench, runner, **job):
    job = {"runner": "it", "steps": ["test -e /ci-matrix/env && echo inside || echo bare"], **job}
    matrix = {"job_name": "{{ job }}", "jobs": {"job": job}}
    runners = {"it": {"github": "big", "circleci": "none", **runner}}
    return bench.matrix(json.dumps({"runners": runners, "matrices": {"all": matrix}}))


@pytest.mark.parametrize(
    ("runner", "said"),
    [
        ({"arch": ELSEWHERE}, f"its runner is {ELSEWHERE}, and this machine is {HERE}"),
        ({"os": "windows"}, "its runner is Windows, and this machine is Linux"),
        ({"os": "linux", "arch": HERE}, ""),
        ({"github": ["self-hosted", "linux", "windows-cross"]}, ""),
    ],
)
def test_a_job_that_this_machine_cannot_match_is_skipped(anywhere, runner, said):
    run = define(anywhere, runner, image=anywhere.image).run()
    assert (run.statuses["job"], run.reason()) == ("skipped" if said else "passed", said)
    assert run.code == (3 if said else 0)


def test_a_linux_job_does_not_pass_on_a_mac_without_a_container(host, monkeypatch):
    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    run = define(host, {"github": "ubuntu-24.04"}).run()
    assert run.reason() == "its runner is Linux, and this machine is macOS"


def test_a_runners_image_stands_in_for_it_only_in_a_local_run(docker):
    define(docker, {"image": docker.image}).commit()
    assert docker.jobs()["job"]["container"]
    assert docker.run().ok().printed() == ["inside"]
    assert "docker run" in docker.cli("run", "--dry-run").ok().out
    assert docker.run("--host").ok().printed() == ["bare"]
    assert "bare" in docker.cli("ci", "run", "job").ok().out.splitlines()
    with docker.terminal("shell", "job") as screen:
        screen.expect("`exit` leaves it")
        screen.type("test -e /ci-matrix/env; exit\n")
        assert screen.exit_code() == 0


def test_a_jobs_own_image_comes_before_its_runners(docker):
    run = define(docker, {"image": "never-pulled.invalid/image"}, image=docker.image).run()
    assert run.ok().printed() == ["inside"]
