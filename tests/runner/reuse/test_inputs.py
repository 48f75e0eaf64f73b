"""A job with `inputs` sees only those files, so its result follows them and nothing else."""

import subprocess

import pytest

pytestmark = pytest.mark.usefixtures("plain_environment")

LOOK = (
    "find . -type f -printf '%m %P\\n' | sort; env | grep -oE '^CI_MATRIX_([BESPT]|RUN)\\w*' | sort"
)


def test_it_gets_only_those_files_and_no_word_of_the_run(anywhere, monkeypatch):
    monkeypatch.setenv("CI_MATRIX_BASE_SHA", "inherited")
    for name in ("src/a.c", "src/notes.md", "src/run", "README.md"):
        anywhere.write(name, "")
    (anywhere.root / "src/a.c").chmod(0o664)
    (anywhere.root / "src/run").chmod(0o700)
    job = {"inputs": ["src/**", "!*.md"], "pass_env": ["CI_MATRIX_BRANCH"], "steps": [LOOK]}
    anywhere.define(job=job).commit()
    seen = ["644 src/a.c", "755 src/run", "CI_MATRIX_BRANCH", "CI_MATRIX_ENV"]
    assert anywhere.run().ok().printed() == seen


def test_a_dry_run_copies_only_those_files(docker):
    job = {"inputs": ["src/"], "steps": ["echo = $(find . -type f) ${CI_MATRIX_JOB-}"]}
    script = docker.write("src/a b", "").define(job=job).cli("run", "--dry-run").ok().out
    assert "= ./src/a b job\n" in subprocess.check_output(["bash", "-c", script], text=True)


def test_its_result_holds_across_commits_and_branches(anywhere):
    def status():
        return anywhere.run("--cached").ok().statuses

    steps = {"inputs": ["src/"], "steps": ["cat src/a"]}
    anywhere.define(job=steps, named=steps | {"pass_env": ["CI_MATRIX_SHA"]})
    anywhere.write("src/a", "1").commit()
    status()
    anywhere.git("switch", "--quiet", "--create", "docs")
    anywhere.write("README.md", "").commit()
    assert status() == {"job": "cached", "named": "passed"}
    (anywhere.root / "src/a").chmod(0o755)
    assert "files: src/a\n" in anywhere.cli("why", "job").out
    assert status()["job"] == "passed"


def test_a_need_counts_only_by_what_it_hands_over(docker):
    build = {"steps": ["head -1 source >out"], "artifacts": ["out"]}
    test = {"needs": ["build"], "inputs": ["tests/"], "steps": ["cat out"]}
    docker.write("tests/a", "").write("source", "1\n").define(build=build, test=test).run().ok()
    assert docker.write("source", "1\n2\n").run("--cached").statuses["test"] == "cached"
    assert docker.write("source", "3\n").run("--cached").printed("test") == ["3"]


def test_check_refuses_a_pattern_that_matches_nothing(host):
    host.write("src/a.c", "").define(job={"inputs": ["src/", "scr/**", "!*.md"], "steps": [":"]})
    result = host.cli("check")
    assert result.code == 1 and "no file matches 'scr/**'" in result.err
    assert "src/" not in result.err and "*.md" not in result.err
    assert "scr/**, which matches no file" in host.run().log()


@pytest.mark.parametrize(
    "step", ["echo ${CI_MATRIX_SHA}", {"run": ":", "if": "test $CI_MATRIX_SHA"}]
)
def test_check_refuses_a_step_that_names_a_withheld_variable(host, step):
    job = {"inputs": ["configs/"], "steps": [step]}
    result = host.define(job=job).cli("check")
    assert result.code and "CI_MATRIX_SHA" in result.err and "`pass_env`" in result.err
    host.define(job=job | {"pass_env": ["CI_MATRIX_S*"]}).cli("check").ok()


def test_another_model_of_gpu_runs_it_again(host, tmp_path, monkeypatch):
    def status(model):
        host.write("../bin/nvidia-smi", f"#!/bin/sh\necho 0, GPU-a, {model}, 580.1\n")
        (tmp_path / "bin/nvidia-smi").chmod(0o755)
        return host.run("--cached").statuses["job"]

    monkeypatch.setenv("PATH", f"{tmp_path}/bin", prepend=":")
    host.define(job={"inputs": ["configs/"], "gpu": "cuda", "steps": [":"]})
    assert [status("Tesla T4"), status("Tesla T4")] == ["passed", "cached"]
    assert "would reuse" in host.cli("why", "job").out
    assert status("NVIDIA A100") == "passed"
