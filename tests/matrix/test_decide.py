import pytest

MATRIX = """
pipelines:
  pr: {on: pull_request}
  main: {on: push, when: {accel: cpu}}
  nightly: {on: schedule, cron: "0 3 * * *"}
matrices:
  m:
    axes: {accel: [cpu, rocm]}
    jobs:
      build: {steps: x, paths: [lib/]}
      test: {needs: build, steps: x, paths: ["src/**", "!*.md"]}
    overrides: [{when: {accel: rocm}, pipelines: [nightly]}]
  all:
    jobs: {pack: {needs: "*-build", steps: x, paths: [packaging]}}
"""
ROCM_ONLY = "# reason: hangs\n# except-branches: rocm/*\nrocm-test\n"


@pytest.fixture
def project(project):
    return project.matrix(MATRIX)


def states(project, *arguments):
    return {name: job["state"] for name, job in project.jobs(*arguments).items()}


def test_list_json_has_the_promised_fields(project):
    assert project.disabled("cpu-test # flaky").jobs()["cpu-test"].items() >= {
        "name": "cpu-test",
        "config": "cpu",
        "matrix": "m",
        "axes": {"accel": "cpu"},
        "needs": ["cpu-build"],
        "gpu": "none",
        "state": "disabled",
        "reason": "flaky",
    }.items()  # fmt: skip


def test_a_hard_need_blocks_and_a_glob_takes_what_is_left(project):
    jobs = project.disabled("cpu-build").jobs()
    assert jobs["cpu-test"]["state"] == "blocked"
    assert (jobs["all-pack"]["state"], jobs["all-pack"]["needs"]) == ("enabled", ["rocm-build"])
    assert states(project.disabled("*-build"))["all-pack"] == "blocked"


def test_a_pipeline_lists_what_it_runs(project):
    assert list(project.jobs("--pipeline", "main")) == ["cpu-build", "cpu-test"]
    assert project.jobs("--pipeline", "pr")["all-pack"]["needs"] == ["cpu-build"]
    assert len(project.jobs("--pipeline", "nightly")) == 5


def test_an_excepted_branch_runs_the_job_and_its_needs_in_push_and_pull_request(project):
    project.disabled(ROCM_ONLY)
    for pipeline in ("pr", "main"):
        on_branch = project.jobs("--pipeline", pipeline, "--branch", "rocm/a/b")
        assert {"rocm-build", "rocm-test"} <= on_branch.keys()
        assert "rocm-build" not in project.jobs("--pipeline", pipeline, "--branch", "fix")
    assert "rocm-test" not in project.jobs("--pipeline", "nightly", "--branch", "rocm/a")


def test_an_exception_does_not_lift_another_entry(project):
    project.disabled(ROCM_ONLY + "*-test\n")
    assert states(project, "--branch", "rocm/a")["rocm-test"] == "disabled"
    project.disabled(ROCM_ONLY + "rocm-build\n")
    assert states(project, "--branch", "rocm/a")["rocm-test"] == "blocked"


def test_the_branch_is_the_current_one_unless_given(project):
    project.disabled(ROCM_ONLY).commit()
    assert states(project)["rocm-test"] == "disabled"
    project.git("switch", "-qc", "rocm/fix")
    assert states(project)["rocm-test"] == "enabled"


@pytest.mark.parametrize(
    ("changed", "expected"),
    [
        ("README", []),
        ("src/notes.md", []),
        ("lib/a.c", ["cpu-build"]),
        ("src/a.c", ["cpu-build", "cpu-test"]),
        ("disabled-configs.txt", ["cpu-build", "cpu-test", "all-pack"]),
    ],
)
def test_paths_skip_jobs_and_pull_needs_back(project, changed, expected):
    project.commit()
    project.write(changed, "# new")
    assert list(project.jobs("--pipeline", "pr", "--changed-since", "HEAD")) == expected


def test_why_cites_the_deciding_line(project):
    project.disabled("\n".join(["# header", "", "# owner: sam", "cpu-build  # breaks"]))
    assert project.cli("why", "cpu-test").ok().out.startswith(
        "cpu-test is blocked: it needs cpu-build, which is disabled (disabled-configs.txt:4:1)"
    )  # fmt: skip
    assert "owner: sam" in project.cli("why", "cpu-build").out
    out = project.cli("why", "rocm-build").out
    assert "in pr, it does not run: it is not in pipeline pr (configs/matrix.yaml:11:39)" in out
    assert "in nightly, it runs" in out
    assert "(configs/matrix.yaml:3:3)" in project.cli("why", "all-pack", "--pipeline", "main").out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["list", "cpu", "cpu-tset"], "did you mean 'cpu-test'"),
        (["list", "--where", "acel=cpu"], "did you mean 'accel'"),
        (["list", "--where", "accel=cpuu"], "did you mean 'cpu'"),
        (["list", "--where", "accel"], "AXIS=VALUE"),
        (["list", "rocm", "--where", "accel=cpu"], "no job matches all of"),
        (["list", "--pipeline", "nigthly"], "did you mean 'nightly'"),
        (["list", "--changed-since", "nowhere"], "no commit 'nowhere'"),
        (["show", "cpu-tset"], "did you mean 'cpu-test'"),
        (["lsit"], "did you mean 'list'"),
    ],
)
def test_a_selection_that_matches_nothing_is_an_error(project, arguments, message):
    result = project.cli(*arguments)
    assert (result.code, result.out) == (2, "")
    assert message in result.err


def test_patterns_and_axes_select(project):
    assert list(project.jobs("rocm", "*-pack")) == ["rocm-build", "rocm-test", "all-pack"]
    assert list(project.jobs("--where", "accel=r*", "--where", "job=test")) == ["rocm-test"]


LABELLED = """
pipelines:
  pr: {on: pull_request}
  main: {on: push, branches: main}
  nightly: {on: schedule, cron: 0 3 * * *}
matrices:
  m:
    axes: {accel: [cpu, cuda, rocm]}
    jobs:
      build: {steps: x}
      test: {steps: x, needs: build}
    overrides:
      - {when: {accel: [cuda, rocm]}, pipelines: nightly}
      - {when: {accel: [cuda, rocm], job: test}, labels: [ciflow/gpu, "ciflow/{{ accel }}*"]}
"""


@pytest.mark.parametrize(
    ("pipeline", "labels", "extra"),
    [
        ("pr", [], []),
        ("pr", ["other"], []),
        ("pr", ["CIflow/CUDA13"], ["cuda-build", "cuda-test"]),
        ("pr", ["ciflow/gpu"], ["cuda-build", "cuda-test"]),  # rocm's test stays disabled
        ("pr", ["run rocm"], ["rocm-build", "rocm-test"]),
        ("main", ["ciflow/gpu", "run rocm"], []),
    ],
)
def test_a_label_adds_jobs_and_their_needs_to_a_pull_request(project, pipeline, labels, extra):
    project.matrix(LABELLED).cli("disable", "rocm-test", "--except-labels", "run rocm, x").ok()
    assert "# except-labels: run rocm, x\n" in project.read("disabled-configs.txt")
    options = [f"--label={label}" for label in labels]
    assert list(project.jobs("--pipeline", pipeline, *options)) == ["cpu-build", "cpu-test", *extra]


def test_every_entry_must_make_the_exception(project):
    project.matrix(LABELLED).disabled("# except-labels: go\nrocm-test\n# except-branches: b\nrocm")
    assert project.jobs("--label=go")["rocm-test"]["state"] == "disabled"
    assert project.jobs("--label=go", "--branch=b")["rocm-test"]["state"] == "enabled"
    why = project.cli("why", "rocm-test", "--label=go", "--branch=b").ok().out
    assert "runs: it is disabled except with the label go" in why
