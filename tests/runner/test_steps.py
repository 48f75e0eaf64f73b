"""What steps see and how they end: the same rules in a container and without one."""

from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ci_matrix.machines.docker.launcher import separate


def test_steps_share_a_workspace_and_see_the_job(anywhere):
    anywhere.write("sub/file", "tracked\n").define(
        axes={"py_version": ["3.10"]},
        job={
            "env": {"A": "job", "B": "job", "C": "job", "ODD": 'it\'s "a"\n$b'},
            "steps": [
                'printf "B=appended\\r\\n\\nC=appended=too" >>"$CI_MATRIX_ENV"; echo made >sub/new',
                {"run": 'echo "$A $B $C"; cat file new', "env": {"C": "it's"}, "cwd": "sub"},
                'echo "$C"; echo "$ODD"; read -r || echo closed; echo to stderr >&2',
                "echo $CI $CI_MATRIX_JOB $CI_MATRIX_CONFIG $CI_MATRIX_AXIS_PY_VERSION",
                'echo $CI_MATRIX_PIPELINE $CI_MATRIX_BRANCH $CI_MATRIX_SHA "[$CI_MATRIX_TAG]"',
                "cat <<'END'\n\\n $HOME `x`\nEND",
            ],
        },
    )
    sha, before = anywhere.commit(), anywhere.files()
    assert anywhere.run("--pipeline", "pr").ok().printed("3.10-job") == [
        "job appended it's",
        "tracked",
        "made",
        "appended=too",
        'it\'s "a"',
        "$b",
        "closed",
        "to stderr",
        "true 3.10-job 3.10 3.10",
        f"pr main {sha} []",
        "\\n $HOME `x`",
    ]
    assert anywhere.files() == before
    assert anywhere.git("status", "--porcelain") == ""


def test_no_failure_is_swallowed(anywhere):
    anywhere.define(
        pipe=["false | tee log"],
        lines=["false\ntrue"],
        signal=["kill -KILL $$"],
        folder=[{"run": "true", "cwd": "nowhere"}],
        variable=['echo "not a variable" >>"$CI_MATRIX_ENV"', "true"],
        command=["no-such-command"],
    )
    run = anywhere.run("-j6")
    assert (run.code, set(run.statuses.values())) == (1, {"failed"})
    assert run.reason("signal") == "step 'kill -KILL $$' exited with code 137"
    assert "`cwd`, nowhere, is not a folder" in run.log("folder")
    assert "takes lines of NAME=VALUE, not: not a variable" in run.log("variable")


def test_only_always_steps_follow_a_failure(anywhere):
    last = {"run": "echo tidy; echo '<x/>' >report.xml", "always": True}
    steps = ["echo one", {"name": "Two", "run": "echo boom; exit 7"}, "echo never", last]
    run = anywhere.define(job={"steps": steps, "junit": ["*.xml"]}).run()
    assert (run.code, run.reason()) == (1, "step 'Two' exited with code 7")
    assert run.printed() == ["one", "boom", "tidy"]
    (job,) = anywhere.record().jobs
    assert job.log.read_bytes()[job.failed_step.offset : job.failed_step.end] == b"boom\n"
    assert [path.read_text() for path in job.junit] == ["<x/>\n"]


def test_a_missing_shell_is_an_error_that_says_so(anywhere):
    run = anywhere.define(job={"shell": "fish9 -e", "steps": ["true"]}).run()
    assert (run.code, run.statuses) == (3, {"job": "error"})
    assert "has no fish9" in run.reason() and "`shell`" in run.reason()


@pytest.mark.parametrize("whose", ["job", "step"])
def test_a_timeout_kills_the_step_and_keeps_what_it_left(anywhere, whose):
    hang = {"run": "echo marker; echo '<x/>' >r.xml; sleep 600 & echo $! >pid; sleep 600"}
    child = 'grep -s "^State:.[RS]" /proc/$(cat pid)/status || echo the child is gone'
    job = {"steps": [hang, {"run": child, "always": True}], "junit": ["r.xml"]}
    (job if whose == "job" else hang)["timeout"] = "3s"
    run = anywhere.define(job=job).run()
    assert (run.code, run.statuses) == (1, {"job": "timed_out"})
    assert f"the {whose}'s timeout of 3s ran out" in run.reason()
    assert run.printed() == ["marker", "the child is gone"]
    assert anywhere.record().jobs[0].junit


def test_a_server_outlives_the_step_that_started_it(anywhere):
    anywhere.define(job=["sleep 600 & echo $! >pid", "kill -0 $(cat pid) && echo alive"])
    assert anywhere.run().ok().printed() == ["alive"]


def test_a_step_that_kills_its_process_group_spares_the_other_steps(anywhere):
    tidy = "trap '' TERM; kill 0"
    anywhere.define(job=["sleep 600 & echo $! >pid", tidy, "grep ^State /proc/$(cat pid)/status"])
    assert anywhere.run().ok().printed() == ["State:\tS (sleeping)"]


@pytest.mark.parametrize("code", [0, 3])
def test_output_that_comes_just_after_the_last_step_is_kept(anywhere, code):
    late = f"exec > >(sleep 0.2; cat); echo late; exit {code}"
    run = anywhere.define(job=["true", late, *(["echo never"] if code else [])]).run()
    assert (run.code, run.printed()) == (min(code, 1), ["late"])


def test_a_step_that_kills_the_shell_that_started_it_does_not_pass(docker):
    steps = ["kill -KILL $PPID", "echo never", {"run": "echo tidy", "always": True}]
    run = docker.define(job=steps).run()
    assert (run.statuses, run.printed()) == ({"job": "failed"}, ["tidy"])


def test_steps_run_and_time_out_in_an_image_with_no_setsid(docker):
    image = docker.dockerfile("RUN rm /usr/bin/setsid")
    steps = [
        "echo one",
        {"run": "sleep 600; :", "timeout": "1s"},
        {"run": "echo 2", "always": True},
    ]
    run = docker.define(job={"image": image, "steps": steps}).run()
    assert (run.statuses, run.printed()[-2:]) == ({"job": "timed_out"}, ["one", "2"])


@pytest.mark.parametrize("ending", ["exit 1", {"run": "sleep 600", "timeout": "1s"}])
def test_a_server_that_prints_outlives_a_step_that_does_not_pass(anywhere, ending):
    server = "{ until test -e ask; do sleep 0.1; done; echo serving; touch answer; } &"
    client = "touch ask; until test -e answer; do sleep 0.1; done"
    anywhere.define(job=[server, ending, {"run": client, "always": True, "timeout": "20s"}])
    assert anywhere.run().printed() == ["serving"]


def test_a_step_that_leaves_its_output_non_blocking_does_not_break_the_next(anywhere):
    flags = "grep flags /proc/self/fdinfo/2"
    change = "perl -MFcntl -e 'fcntl STDOUT, F_SETFL, O_NONBLOCK'"
    before, changed, after = (
        anywhere.define(job=[flags, f"{change}; {flags}", flags]).run().printed()
    )
    assert before == after != changed


@given(
    st.lists(st.sampled_from([b"\x1e", b"\x1ea", b"x", b"1", 0, 137])), st.sets(st.integers(1, 40))
)
def test_the_end_of_a_step_is_found_however_its_output_is_cut(parts, cuts):
    data = b"".join(b"\x1eab%03d" % part if isinstance(part, int) else part for part in parts)
    chunks = (data[a:b] for a, b in pairwise([0, *sorted(cuts), None]))

    def shown(items):
        return b"".join(b"<%d>" % item if isinstance(item, int) else item for item in items)

    assert shown(separate(chunks, b"\x1eab")) == shown(parts)


def test_silence_longer_than_the_engines_own_limit_ends_nothing(docker, monkeypatch):
    from ci_matrix.machines.docker import container, engine

    def impatient(self, *arguments, real=container.Container.exit_code):
        self.engine.api.timeout = 300
        return real(self, *arguments)

    def request(self, method, path, real=engine.Engine.request, **options):
        self.api.timeout = 0.5 if path.startswith("/exec") else self.api.timeout
        return real(self, method, path, **options)

    monkeypatch.setattr(engine.Engine, "request", request)
    monkeypatch.setattr(container.Container, "exit_code", impatient)
    assert docker.define(job=["sleep 1.5; echo done"]).run().ok().printed() == ["done"]


def test_any_bytes_are_passed_on_as_they_are(anywhere):
    anywhere.define(job=[r"printf '\376 \303'; sleep 0.1; printf '\251 no end'"])
    out, _ = (process := anywhere.start("run")).communicate()
    assert process.returncode == 0
    assert b"\xfe \xc3\xa9 no end\n" in out
    assert b"\xfe \xc3\xa9 no end\n" in anywhere.record().jobs[0].log.read_bytes()


def test_a_container_sees_nothing_of_the_host(docker, monkeypatch):
    monkeypatch.setenv("PRIVATE", "x")
    run = docker.define(job=["pwd -P; grep -c workspace /proc/mounts || true; compgen -e"]).run()
    place, mounts, *names = run.ok().printed()
    assert (place, mounts) == ("/workspace", "0")
    usual = {"CI", "HOME", "HOSTNAME", "OLDPWD", "PATH", "PWD", "SHLVL"}
    assert {name for name in names if not name.startswith("CI_MATRIX_")} <= usual


def test_without_a_container_the_environment_stays_and_the_log_says_so(host, monkeypatch):
    monkeypatch.setenv("PRIVATE", "kept")
    host.define(job={"image": "registry.invalid/image", "steps": ["echo $PRIVATE"]})
    run = host.run("--host").ok()
    assert run.printed() == ["kept"]
    assert "with no container (--host)" in run.log()
    assert host.record().host


def test_a_configs_jobs_have_one_path_and_a_fresh_workspace(host):
    steps = ["pwd; ls; touch litter"]
    run = host.define(axes={"n": ["1", "2"]}, a=steps, b=steps).run("-j4").ok()
    assert run.printed("1-a") == run.printed("1-b") != run.printed("2-a")
    assert run.printed("1-a")[1:] == ["configs"]


def test_a_flaky_job_keeps_every_log(host, tmp_path):
    host.define(
        once={
            "retries": 2,
            "steps": [f"test ! -e litter; touch litter; ! mkdir {tmp_path}/m || exit 1"],
        },
        always={"retries": 1, "steps": ["exit 4"]},
        never=["exit 4"],
    )
    run = host.run()
    assert run.statuses == {"once": "passed", "always": "failed", "never": "failed"}
    assert [len(job["logs"]) for job in run.jobs.values()] == [2, 2, 1]
    assert run.jobs["once"]["flaky"] and "flaky: it passed on try 2" in run.err
    assert "exited with code 1" in host.cli("logs", "once", "--try", "1").ok().out
    assert "try 2 of 3" in host.cli("logs", "once").ok().out
