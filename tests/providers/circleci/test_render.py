import pytest
import yaml

from tests.providers.circleci.model import Config, Workflow
from tests.providers.hosted import SECRET, regenerate, seen, set_up

GATE = "ci-matrix / pr"
JOBS = "matrices: {m: {jobs: {t: {steps: x}}}}\n"


def ours(results):
    return {name: result for name, result in results.items() if not name.startswith("ci-matrix ")}


def generated(project, text):
    notes = project.matrix(text).cli("generate", "--provider", "circleci").ok().err
    return yaml.safe_load(project.read(".circleci/config.yml")), notes


@pytest.mark.usefixtures("engine")
class TestRunning:
    def test_a_green_run_hands_over_artifacts_and_keeps_its_cache(self, project):
        set_up(project)
        first = Workflow(Config(project, "fix"), "pr")
        assert ours(first.results) == {"cpu-build": "success", "cpu-test": "success"}
        assert first.results[GATE] == "success"
        assert list((first.place("cpu-test") / "tests").rglob("*.xml"))
        assert "seen CI_MATRIX_BRANCH=fix" in seen(first.output["cpu-test"])
        assert r"seen ${{ x }} \ << y >> /workspace" in first.output["cpu-test"]
        assert SECRET not in first.output["cpu-test"]

        second = Workflow(Config(project, "fix", pipeline="manual", jobs="cpu-build"), "manual")
        assert ours(second.results) == {"cpu-build": "success"}
        assert "cached 2" in second.output["cpu-build"]

    def test_the_gate_reports_a_failed_build_even_after_a_green_run(self, project):
        set_up(project)
        regenerate(project.disabled("*"))
        assert Workflow(Config(project, "fix"), "pr").results[GATE] == "success"
        regenerate(project.disabled("rocm").write("src/broken", ""))
        run = Workflow(Config(project, "fix"), "pr")
        assert ours(run.results) == {"cpu-build": "failed", "cpu-test": "not_run"}
        assert run.results[GATE] == "failed"
        assert list(run.place("cpu-build").glob("results/run.json"))

    def test_an_unstable_failure_is_red_but_the_gate_is_green(self, project):
        set_up(project, more="  p: {jobs: {t: {unstable: true, steps: exit 1}}}\n")
        regenerate(project.disabled("cpu\nrocm"))
        run = Workflow(Config(project, "fix"), "pr")
        assert (run.results["p-t"], run.results[GATE]) == ("failed", "success")

    def test_stale_files_fail_the_gate(self, project):
        set_up(project)
        project.disabled("cpu-test").commit()
        run = Workflow(Config(project, "fix"), "pr")
        assert set(ours(run.results).values()) == {"not_run"}
        assert run.results[GATE] == "failed"

    @pytest.mark.parametrize("jobs", ["cpu-*", "cpu-test"])
    def test_a_manual_run_that_would_leave_jobs_out_fails_and_names_them(self, project, jobs):
        set_up(project)
        run = Workflow(Config(project, "main", pipeline="manual", jobs=jobs), "manual")
        assert run.results["ci-matrix / manual"] == "failed"
        assert "set to: cpu-build cpu-test" in run.output["ci-matrix plan (manual)"]


@pytest.mark.parametrize(
    ("event", "expected"),
    [
        ({"branch": "fix"}, ["pr"]),
        ({"branch": "main"}, ["main"]),
        ({"branch": "release/1.x"}, ["pr", "main"]),
        ({"tag": "v1.2"}, ["release"]),
        ({"tag": "v1x2"}, []),
        ({"branch": "main", "pipeline": "nightly"}, ["nightly"]),
    ],
)
def test_an_event_starts_its_pipelines(project, event, expected):
    _, notes = generated(project, JOBS + """
providers: {circleci: {schedules: project}}
pipelines:
  pr: {on: pull_request}
  main: {on: push, branches: [main, "release/*"]}
  release: {on: push, tags: ["v[0-9].*"]}
  nightly: {on: schedule, cron: "0 3 * * *"}
""")  # fmt: skip
    config = Config(project, **event)
    assert config.triggered() == expected
    assert all(len(config.compile(name)) == 4 for name in expected)
    assert "needs a schedule trigger for nightly" in notes


def test_cron_is_spelt_out(project):
    config, _ = generated(
        project, JOBS + "pipelines: {n: {on: schedule, cron: '*/20 1-2,5 * * sat'}}"
    )
    assert config["workflows"]["n"]["triggers"] == [
        {"schedule": {"cron": "0,20,40 1,2,5 * * 6", "filters": {"branches": {"only": ["main"]}}}}
    ]


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ("acme/rocm", {"machine": True, "resource_class": "acme/rocm"}),
        ("m4pro.medium", {"macos": {"xcode": "16.4.0"}}),
        ("windows.medium", {"machine": {"image": "windows-server-2022-gui:current"}}),
        ("{machine: true, x: '1', y: 2}", {"machine": True, "x": "1", "y": 2}),
    ],
)
def test_runners(project, target, expected):
    text = f"{JOBS}defaults: {{runner: r}}\nrunners: {{r: {{circleci: {target}}}}}"
    config, _ = generated(project, text)
    assert config["jobs"]["ci-matrix-on-r"].items() >= expected.items()


def test_our_text_is_escaped(project):
    config, _ = generated(project, JOBS + "install: ./a<<b")
    assert r"./a\<<b" in str(config["commands"]).replace("\\\\", "\\")


BASE = """
version: 2.1
orbs: {slack: circleci/slack@4}
parameters: {deploy: {type: boolean, default: false}}
x-machine: &machine {docker: [{image: "python:3.10"}]}
jobs:
  lint:
    <<: *machine
    parallelism: 2
    steps:
      - run: |
          cat \\<<END
          << pipeline.git.branch >>
          END
  deploy: {<<: *machine, steps: [{run: "true"}]}
workflows:
  version: 2
  pr:
    jobs:
      - deploy: {requires: [m-t]}
  weekly: {when: pipeline.parameters.deploy, jobs: [deploy]}
"""


def test_base_jobs_are_merged_and_can_be_waited_for(project):
    project.write("ci/base.yml", BASE)
    text = JOBS + "defaults: {after: lint}\nproviders: {circleci: {base: ci/base.yml}}"
    config, _ = generated(project, text)
    base = yaml.safe_load(BASE)
    assert config["jobs"]["lint"] == base["jobs"]["lint"]
    assert (config["orbs"], config["parameters"]) == (base["orbs"], base["parameters"])
    assert config["workflows"]["weekly"] == base["workflows"]["weekly"]
    jobs = Config(project, "fix").compile("pr")
    assert jobs["m-t"][1]["lint"] == "terminal"
    assert jobs["deploy"][1] == {"m-t": "success"}
    assert jobs["ci-matrix passed (pr)"][1]["lint"] == "success"


def with_base(project, entries, jobs=JOBS):
    ship = {"docker": [{"image": "x"}], "steps": ["checkout"]}
    base = {"jobs": {"ship": ship, "tag": ship | {"parameters": {"as": {"type": "string"}}}}}
    project.write("ci/base.yml", yaml.dump(base | {"workflows": {"pr": {"jobs": entries}}}))
    return project.matrix(jobs + "providers: {circleci: {base: ci/base.yml}}")


def test_base_jobs_that_require_a_disabled_job_leave_with_it(project):
    tag = {"tag": {"name": "last", "as": "v", "requires": [{"ship": "terminal"}]}}
    jobs = "matrices: {m: {jobs: {t: {steps: x}, u: {steps: x, after: ship}}}}\n"
    with_base(project, [tag, {"ship": {"requires": ["m-t"]}}], jobs).cli("generate").ok()
    assert {"ship", "last"} < Config(project, "fix").compile("pr").keys()
    project.cli("disable", "m-t").ok()
    assert list(ours(Config(project, "fix").compile("pr"))) == ["m-u"]
    assert "leaves ship out of pr: it requires m-t" in project.cli("generate").err


def test_a_base_that_circleci_could_not_compile_is_refused(project):
    jobs = "matrices: {m: {jobs: {test: {steps: x, after: tag}}}}\n"
    result = with_base(project, [{"ship": {"requires": ["m-tset"]}}], jobs).cli("generate")
    assert result.code == 2
    assert "names 'm-tset', which is no job; did you mean 'm-test'?" in result.err
    assert "the base's job tag has no default for 'as'" in result.err


@pytest.mark.parametrize(("names", "code"), [(" ", 2), ("m-a\tm-b", 2), (" m-a  m-b", 0), ("", 0)])
def test_the_plan_refuses_names_that_the_filters_read_differently(project, names, code):
    project.matrix("matrices: {m: {jobs: {a: {steps: x}, b: {steps: x}}}}")
    assert project.cli("ci", "plan", "--jobs", names).code == code


def test_generate_says_what_circleci_cannot_do(project):
    _, notes = generated(project, """
        runners: {rocm: {circleci: none}}
        matrices: {m: {jobs: {a: {steps: x, paths: src}, b: {steps: x, gpu: rocm}}}}
    """)  # fmt: skip
    assert "cannot skip a job by `paths`, so it always runs m-a" in notes
    assert "circleci does not run m-b" in notes
    assert (
        "in pr on circleci, it does not run: runner rocm is none" in project.cli("why", "m-b").out
    )
