import pytest

from ci_matrix.bisection.commits import Commits
from ci_matrix.bisection.search import MOST_PASSED_OVER, Conclusion, Finding, Result, Search
from tests.bisection.histories import simulate

SEEDS = range(100)


def conclude(commits, result_of):
    runs = []
    while not isinstance(step := Search(commits, runs).next_step(), Conclusion):
        runs.append((step.commit, result_of(step.commit)))
    return step, runs


def line(size):
    return {str(number): (str(number - 1),) for number in range(size, 0, -1)}


@pytest.mark.parametrize("merges", [False, True])
def test_a_steady_failure_among_64_commits_is_found_in_9_runs(merges):
    for seed in SEEDS:
        found = simulate(seed, merges=merges)
        assert len(found.parents) == 65
        assert found.conclusion == (Finding.CULPRIT, (found.culprit,))
        assert len(found.runs) <= 9


def test_with_no_good_commit_it_steps_back():
    for seed in SEEDS:
        found = simulate(seed, merges=True, good="")
        assert found.conclusion == (Finding.CULPRIT, (found.culprit,))


def test_a_name_rests_on_seen_runs_and_otherwise_the_candidates_hold_the_culprit():
    findings = set()
    for seed in SEEDS:
        found = simulate(seed, merges=True, broken=3)
        findings.add(found.conclusion.finding)
        assert found.culprit in found.conclusion.candidates
        if found.conclusion.finding is Finding.CULPRIT:
            assert found.conclusion.candidates == (found.culprit,)
            assert (found.culprit, Result.FAILED) in found.runs
            for parent in found.parents[found.culprit]:
                assert (parent, Result.PASSED) in found.runs
    assert findings == {Finding.CULPRIT, Finding.UNTESTABLE}


def test_repeats_find_a_failure_that_shows_half_the_time():
    for seed in SEEDS:
        found = simulate(seed, merges=True, rate=0.5, repeat=5)
        assert found.conclusion == (Finding.CULPRIT, (found.culprit,))


def test_a_long_stretch_that_does_not_build_is_not_tried_to_its_end():
    def result_of(commit):
        if 100 <= int(commit) < 900:
            return Result.SKIPPED
        return Result.FAILED if int(commit) >= 500 else Result.PASSED

    conclusion, runs = conclude(Commits(line(1000), "0"), result_of)
    assert conclusion == (Finding.UNTESTABLE, tuple(map(str, range(900, 99, -1))))
    assert len(runs) <= 2 * MOST_PASSED_OVER


def test_a_failure_that_a_merge_brings_back_blames_no_commit_of_the_branch():
    parents = {"merge": ("fixed", "side"), "side": ("broken",)}
    conclusion, _ = conclude(
        Commits(parents, "fixed"), lambda c: Result.PASSED if c == "fixed" else Result.FAILED
    )
    assert conclusion == (Finding.OLDER_THAN_GOOD, ("broken",))


def test_a_job_that_fails_everywhere_blames_no_commit():
    conclusion, _ = conclude(Commits(line(64), "0"), lambda _: Result.FAILED)
    assert conclusion == (Finding.GOOD_FAILS, ())
    conclusion, _ = conclude(Commits(line(64) | {"0": ()}), lambda _: Result.FAILED)
    assert conclusion == (Finding.NEVER_PASSED, ("0",))
