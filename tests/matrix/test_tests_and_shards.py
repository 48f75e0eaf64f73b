"""`tests`, `shards` and JOB::TEST entries in a plan."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

MATRIX = """
    matrices:
      all:
        axes: {cc: [gcc, clang]}
        jobs:
          build: {steps: [make]}
          test: {needs: [build], shards: 2, steps: [{tests: ctest, run: ctest}]}
          by-key: {needs: [test], steps: [":"]}
          by-name: {needs: ["{{ cc }}-test"], steps: [":"]}
          by-glob: {needs: ["{{ cc }}*-test"], steps: [":"]}
        overrides: [{when: {cc: clang, job: test}, shards: 1}]
"""


def test_a_jobs_name_stands_for_all_its_shards(project):
    jobs = project.matrix(MATRIX).jobs()
    shards = ["gcc-test-1of2", "gcc-test-2of2"]
    assert [jobs[f"gcc-by-{way}"]["needs"] for way in ("key", "name", "glob")] == [shards] * 3
    assert list(project.jobs("*-test")) == [*shards, "clang-test"]
    project.cli("disable", "gcc-test").ok()
    assert {project.jobs()[name]["state"] for name in shards} == {"disabled"}
    assert "has shards; name one of them" in project.cli("show", "gcc-test").err


@pytest.mark.parametrize(
    ("job", "said"),
    [
        ({"shards": 2, "steps": ["ctest"]}, "has no step with `tests`"),
        ({"steps": [{"tests": "cargo", "run": "cargo test"}]}, "ctest"),
        *(
            ({"steps": [{"tests": "ctest", "run": run}]}, "one command")
            for run in ("ctest | tee x", "ctest || true", "make\nctest", "ctest # x", "ctest >x")
        ),
        *(
            ({"steps": [{"tests": "ctest", "run": run}]}, "")
            for run in ("ctest -R 'a|b' 2>&1", "ctest \\\n -j $(nproc | cat)\n", 'ctest -L "a;#"')
        ),
    ],
)
def test_what_check_refuses(project, job, said):
    checked = project.matrix(json.dumps({"matrices": {"m": {"jobs": {"j": job}}}})).cli("check")
    assert checked.code == (2 if said else 0) and said in checked.err


def test_a_job_may_not_have_the_name_of_anothers_shards(project):
    project.matrix(MATRIX.replace("by-key: {", "by-key: {name: '{{ cc }}-test', when: {cc: gcc}, "))
    assert "two jobs are named 'gcc-test'" in project.cli("check").err


def test_an_entry_for_tests_needs_a_job_that_has_them(project):
    project.matrix(MATRIX)
    assert "has no step with `tests`" in project.cli("disable", "gcc-build::x").err
    assert "after the ::" in project.cli("disable", "gcc-test::").err
    checked = project.disabled("gcc-build::x\ngone::y\n").cli("check")
    assert checked.code == 1 and "no effect" in checked.err and "no job matches" in checked.err
    project.cli("enable", "gcc-build::x", "gone::y").ok()
    assert project.read("disabled-configs.txt") == ""


def test_why_and_diff_show_disabled_tests(project):
    project.matrix(MATRIX).commit()
    project.cli("disable", "gcc-test-1of2::Suite.a", "--reason", "hangs").ok()
    assert "# reason: hangs\ngcc-test::Suite.a\n" in project.read("disabled-configs.txt")
    assert "tests matched by gcc-test::Suite.a" in project.cli("why", "gcc-test-2of2").out
    assert "Suite.a" in project.cli("diff", "HEAD").out
    assert project.jobs()["gcc-test-1of2"]["state"] == "enabled"


def test_enable_exempts_a_test_from_a_wider_entry_and_disable_undoes_that(project):
    before = b"# reason: slow\r\n*-test::big.*\r\nclang-build"
    project.matrix(MATRIX).disabled(before).cli("enable", "gcc-test::big.one").ok()
    assert b"big.*\r\n!gcc-test::big.one\r\n" in project.files()["disabled-configs.txt"]
    project.cli("disable", "gcc-test::big.one").ok()
    assert project.files()["disabled-configs.txt"] == before


@given(
    st.text(st.characters(exclude_categories=["Cs", "Cc"]), min_size=1).map(str.strip).filter(bool)
)
def test_disable_then_enable_restores_every_byte(project, name):
    before = b"# ours\nclang-test::kept\n"
    project.matrix(MATRIX).disabled(before).cli(
        "disable", f"gcc-test::{name}", "--owner", "me"
    ).ok()
    assert project.plan().disabled.test_entries[-1].test == name
    project.cli("enable", f"gcc-test::{name}").ok()
    assert project.files()["disabled-configs.txt"] == before
