"""A step's `if`, `allow_failure` and `on_failure`, and how a step is stopped."""

import signal

from tests.workbench import TIMEOUT

# The shell ends at once on SIGTERM, and its child takes a moment to tidy up.
TIDY_CHILD = """sh -c 'trap "sleep 0.3; echo tidied; exit" TERM; echo started; sleep 600 & wait'"""


def test_a_condition_runs_skips_or_fails_its_step(anywhere):
    anywhere.write("sub/file", "").define(
        job=[
            'echo FOUND=yes >>"$CI_MATRIX_ENV"',
            {"run": "echo a", "if": "[[ $FOUND$A = yes1 && -f file ]]", "env": {"A": "1"}}
            | {"cwd": "sub"},
            {"name": "Slow", "run": "echo b", "if": "false", "cwd": "never-made"},
            {"run": "echo c", "on_failure": True},
        ],
        broken=[{"name": "Test", "run": "echo d", "if": "no-such-command"}],
        variable=['echo nonsense >>"$CI_MATRIX_ENV"', {"run": "true", "if": "true"}],
        idle=[{"name": "Only", "run": "true", "if": "false"}],
    )
    run = anywhere.run("-j4")
    assert run.statuses == {
        "job": "passed",
        "broken": "failed",
        "variable": "failed",
        "idle": "skipped",
    }
    assert (run.printed(), run.reason()) == (["a"], "1 step skipped ('Slow')")
    assert "skipped step 'Slow', because its `if` is false" in run.log()
    assert run.reason("broken") == "the `if` of step 'Test' exited with code 127"
    assert run.reason("idle") == "it ran no step: 1 step skipped ('Only')"
    (idle,) = (job for job in anywhere.record().jobs if job.name == "idle")
    assert [step.title for step in idle.tries[0].steps if step.skipped] == ["Only"]


def test_a_condition_is_shell_code_whatever_the_jobs_shell(host):
    steps = [{"run": "print 'ran'", "if": "test -d configs"}]
    assert host.define(job={"shell": "perl", "steps": steps}).run().ok().printed() == ["ran"]


def test_an_allowed_failure_is_shown_and_never_taken_for_the_cause(host):
    lint = {"name": "Lint", "run": "echo 'a.c:1:1: error: style'; exit 3", "allow_failure": True}
    hang = {"name": "Hang", "run": "sleep 600", "timeout": "1s", "allow_failure": True}
    trace = {"run": "echo trace", "on_failure": True}
    test = {"name": "Test", "run": "echo 'b.c:2:2: error: real'; false"}
    host.define(
        job=[lint, hang, trace, "echo on"],
        later=[lint, test, "echo never", trace],
        slow={"timeout": "1s", "steps": [hang | {"timeout": "1h"}, trace]},
    )
    run = host.run("-j3")
    assert run.statuses == {"job": "passed", "later": "failed", "slow": "timed_out"}
    assert run.reason() == "2 allowed failures ('Lint', 'Hang')"
    assert [run.printed(name)[-1] for name in run.jobs] == ["on", "trace", "trace"]
    groups = host.cli("report", "--format", "json").json()["groups"]
    (group,) = (group for group in groups if group["jobs"] == ["later"])
    assert group["step"] == "Test" and "real" in group["cause"]["text"]
    explained = host.cli("explain", run.jobs["later"]["log"]).out
    assert "error: real" in explained and "error: style" not in explained


def test_a_step_that_times_out_may_tidy_up_and_still_has_not_passed(anywhere):
    anywhere.define(
        child=[{"run": f"{TIDY_CHILD}; :", "timeout": "3s"}],
        cheerful=[{"run": "trap 'exit 0' TERM; sleep 600 & wait", "timeout": "1s"}],
        deaf=[{"run": "trap '' TERM; sleep 600", "timeout": "1s"}],
    )
    run = anywhere.run("-j3")
    assert set(run.statuses.values()) == {"timed_out"}
    assert run.printed("child") == ["started", "tidied"]


def test_a_cancelled_step_may_tidy_up(anywhere):
    process = anywhere.define(job=[f"{TIDY_CHILD}; :"]).start("run")
    anywhere.await_output("started")
    process.send_signal(signal.SIGINT)
    assert process.wait(TIMEOUT) == 130
    assert "tidied" in anywhere.record().jobs[0].log.read_text().splitlines()


def test_a_providers_steps_are_named_locally_and_count_as_work_in_ci(host, monkeypatch):
    github = {"pre_steps": [{"uses": "acme/login@v1"}], "post_steps": [{"run": "deploy now"}]}
    never = [{"run": "false", "if": "false"}]
    host.define(
        both={"github": github, "steps": ["true"]},
        only={"github": github},
        unneeded={"github": github, "steps": never},
        idle=never,
    ).commit()
    run = host.run()
    assert [name for name in run.jobs if run.statuses[name] != "skipped"] == ["both"]
    assert "github's (acme/login@v1, deploy now)" in run.log("both")
    assert run.reason("only") == "it has no steps but github's (acme/login@v1, deploy now)"
    assert host.cli("ci", "run", "only").code == 3
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    assert [host.cli("ci", "run", name).code for name in ("only", "unneeded", "idle")] == [0, 0, 3]
