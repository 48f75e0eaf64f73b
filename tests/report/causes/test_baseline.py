"""Explaining a failure with the help of a passing log."""

import pytest

USUAL = "".join(f"building part {chr(97 + n % 26)}{chr(97 + n // 26)}\n" for n in range(200))
PROBE = "probe.c:1:9: fatal error: numa.h: No such file or directory\n"
MAKE = "make: *** [Makefile:9: check] Error 1\n"


@pytest.fixture
def first(project):
    """The first cause's text, with and without the baseline."""

    def explain(passing, failing):
        project.write("passing.log", passing.encode()).write("failing.log", failing.encode())
        results = (
            project.cli("explain", "failing.log", "--json", *options).ok().json()[0]["causes"]
            for options in (["--baseline", "passing.log"], [])
        )
        return [causes[0]["text"] + "\n" if causes else "" for causes in results]

    return explain


def test_an_error_that_the_passing_log_has_too_is_no_cause(first):
    own = "abi: the symbol pool_max is gone\n"
    assert first(USUAL + PROBE, USUAL + PROBE + own + MAKE) == [own, PROBE]


def test_times_folders_and_temporary_names_do_not_make_a_line_new(first):
    usual = "/tmp/{}/probe.c:1:9: error: no such type\nlinked /tmp/cc{}.o in {} s\n"
    own = "the table has 3 rows, and the schema 4\n"
    failing = own + usual.format("tmpzzyyxx", "QqWwEe", 71.2) + MAKE
    assert first(usual.format("tmpa1b2c3", "AbCdEf", 0.3), failing)[0] == own


def test_a_usual_error_accounts_for_only_one_like_it(first):
    on_purpose, real = "ValueError: bad size -1\n", "ValueError: bad size 0\n"
    assert first(on_purpose + USUAL, real + on_purpose + MAKE)[0] == real
    assert first(on_purpose + USUAL, USUAL + real + MAKE)[0] == real


def test_what_is_printed_after_the_failure_is_not_its_cause(first):
    own = "error: the licence header is missing from a.c\n"
    assert first(USUAL, USUAL + own + MAKE + "the probes' log:\n" + PROBE) == [own, PROBE]


def test_a_new_error_that_the_job_carried_on_from_is_not_its_cause(first):
    tolerated = "error: cannot reach the cache\nmake: *** [cache] Error 2\n"
    own = "error: the licence header is missing from a.c\n"
    assert first(USUAL, tolerated + USUAL + own + MAKE)[0] == own


def test_a_log_has_no_cause_beside_itself_and_a_bad_baseline_is_named(first, project):
    assert first(USUAL + PROBE, USUAL + PROBE) == ["", PROBE]
    assert first("", PROBE) == [PROBE, PROBE]
    assert "is empty" in project.cli("explain", "failing.log", "--baseline", "passing.log").err
    missing = project.cli("explain", "failing.log", "--baseline", "none.log")
    assert missing.code == 2 and "none.log" in missing.err


def test_logs_of_many_blocks_keep_their_line_numbers(project):
    usual = (USUAL + PROBE) * 200 + "x" * 600_000 + "\n"
    project.write("passing.log", usual.encode())
    project.write("failing.log", (usual + "the table is stale\n" + MAKE).encode())
    found = project.cli("explain", "failing.log", "--baseline", "passing.log", "--json").json()
    cause = found[0]["causes"][0]
    assert (cause["line"], cause["text"]) == (usual.count("\n") + 1, "the table is stale")


@pytest.mark.parametrize("passing", ["its last pass", "a sibling"])
def test_a_report_uses_a_passing_log_by_itself(host, passing):
    script = f'echo "{PROBE.strip()}"; ! grep -h stale "$CI_MATRIX_AXIS_CC"'
    host.define(axes={"cc": ["gcc", "clang"]}, test=[script]).write("gcc", "").write("clang", "")
    passed = host.run("gcc-test").ok() if passing == "its last pass" else None
    run = host.write("gcc", "the table is stale\n").run()
    report = host.cli("report", "--json").json()
    assert report["groups"][0]["cause"]["text"] == "the table is stale"
    expected = passed.jobs["gcc-test"] if passed else run.jobs["clang-test"]
    assert report["jobs"][0]["baseline"] == expected["log"]
