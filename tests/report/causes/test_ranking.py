import pytest

FILLER = "compiling\n"


def test_the_first_error_beats_later_ones_and_the_last_line_of_make(causes):
    found = causes("""
        a.c:1:1: warning: error codes are unused
        a.c:2:1: error: first
        a.c:3:1: error: second
        make: *** [Makefile:2: all] Error 1
    """)
    assert [(cause.line, cause.kind) for cause in found] == [(2, "compiler"), (3, "compiler")]
    assert found[0].before == ("a.c:1:1: warning: error codes are unused",)
    assert found[0].after[0] == "a.c:3:1: error: second"
    assert not found[0].generic


def test_an_error_that_the_build_outlived_loses_to_one_at_the_end(causes):
    log = "ImportError: no fast path\n" + FILLER * 5000 + "fatal: bad object\n"
    assert [cause.line for cause in causes(log)] == [5002, 1]


@pytest.mark.parametrize(
    ("start", "failed"),
    [
        ("##[group]Run make", "##[error]Process completed with exit code 2."),
        ("travis_time:start:0a1b", 'The command "make" exited with 2.'),
        ("Executing(%build): /bin/sh -e x", "error: Bad exit status from x (%build)"),
    ],
)
def test_only_the_failing_step_counts(causes, start, failed):
    lines = [start, "a.c:1:1: error: probe", start, "cannot pool", failed, start, "KeyError: 'up'"]
    assert [cause.text for cause in causes("\n".join(lines))] == ["cannot pool"]


def test_a_step_that_passed_is_left_out(causes):
    log = 'KeyError: 1\nThe command "a" exited with 0.\nNo output has been received in the last 10m'
    assert [cause.kind for cause in causes(log)] == ["timeout"]


def test_start_skips_bytes_but_still_counts_their_lines(causes):
    before = b"a.c:1:1: error: probe\n" + FILLER.encode() * 40_000
    found = causes(before + b"b.c:1:1: error: real\n", start=len(before))
    assert [(cause.line, cause.before) for cause in found] == [(40_002, ())]
    assert causes(before, start=10**9) == []


def test_with_no_error_the_last_words_come_first_and_identify_nothing(causes):
    found = causes("checking style\nsrc/pool wants a licence\n\nmake: *** [lint] Error 1\n")
    assert [(cause.line, cause.kind, cause.generic) for cause in found] == [
        (2, "output", True),
        (4, "exit", True),
    ]


@pytest.mark.parametrize(
    "line",
    [
        "##[error]Process completed with exit code 1.",
        "Segmentation fault (core dumped)",
        "BUILD FAILED in 3s",
        "ci-matrix: failed: step 'make' exited with code 2",
        "ci-matrix: timed_out: the job's timeout of 2s ran out in step 'make'",
    ],
)
def test_a_line_that_many_faults_print_is_generic(causes, line):
    assert [cause.generic for cause in causes(line)] == [True]


def test_a_log_that_passed_has_no_cause(causes):
    assert not causes("""
        -- Performing Test HAS_X - Failed
        g++ -Werror -c error.cpp
        test_error.py::test_cannot_fail PASSED [100%]
        100% tests passed, 0 tests failed out of 2
    """)


def test_a_message_of_several_lines_is_one_cause(causes):
    assert len(causes("E   assert [1] == [2]\nE     At index 0\nE     Use -v\n")) == 1
    (cmake,) = causes("CMake Error at a.cmake:2 (message):\n  cannot pool\n")
    assert cmake.summary == "CMake Error at a.cmake:2 (message): cannot pool"


def test_each_distinct_failure_is_listed_once_up_to_a_limit(causes):
    log = "".join(f"a.c:{n}:1: error: no x{n // 2}\n" for n in range(40))
    assert [cause.line for cause in causes(log)] == list(range(1, 21, 2))
    assert len(causes(log, limit=100)) == 20


@pytest.mark.parametrize(
    ("log", "kind"),
    [
        (
            "1/1 Test #1: pool ...***Failed  Required regular expression not found. Regex=[ok\n"
            "==7==ERROR: AddressSanitizer: heap-use-after-free\n",
            "sanitizer",
        ),
        (
            "Fatal Python error: Segmentation fault\n"
            + FILLER * 100
            + "worker 'gw0' crashed while running 'test_pool.py::test_pool'\n",
            "crash",
        ),
    ],
    ids=["ctest", "xdist"],
)
def test_a_crash_beats_the_test_runners_account_of_it(causes, log, kind):
    assert causes(log)[0].kind == kind


def test_cythons_warnings_are_no_causes(causes):
    assert not causes("warning: pool.pyx:2:9: Unreachable code")


def verbose_test(number, output, verdict):
    lines = [f"{number}: {line}" for line in ["Test command: /bin/pool", *output]]
    return "\n".join([*lines, f"1/2 Test #{number}: pool ......{verdict}    0.01 sec\n"])


@pytest.mark.parametrize("verdict", ["   Passed", "***Skipped"])
@pytest.mark.parametrize("length", [0, 60_000], ids=["short", "over several blocks"])
def test_what_a_passing_test_prints_under_verbose_ctest_is_no_cause(causes, verdict, length):
    log = verbose_test(1, ["a.c:1:1: error: meant", *["working"] * length], verdict)
    log += verbose_test(2, ["resizing", "error: real"], "***Failed")
    found = causes(log)
    assert [cause.kind for cause in found] == ["error", "ctest"]
    assert (found[0].line, found[0].text) == (length + 6, "error: real")
    assert found[0].before[-1] == "resizing"


def test_a_later_run_of_ctest_does_not_excuse_a_test_of_the_same_number(causes):
    log = verbose_test(1, ["error: real"], "***Failed") + verbose_test(1, [], "   Passed")
    assert causes(log)[0].text == "error: real"


def test_a_test_that_never_ended_keeps_its_output(causes):
    log = "2: Test command: /bin/pool\n2: error: real\n" + verbose_test(1, [], "   Passed")
    assert causes(log)[0].text == "error: real"


@pytest.mark.parametrize(
    "line",
    [
        "urllib.error.URLError: <urlopen error [SSL: CERTIFICATE_VERIFY_FAILED] (_ssl.c:992)>",
        "curl: (60) SSL certificate problem: self-signed certificate",
        "fatal: unable to access 'https://127.0.0.1/': server certificate verification failed.",
        "tls: failed to verify certificate: x509: certificate signed by unknown authority",
    ],
)
def test_a_bad_certificate_is_no_network_fault(causes, line):
    assert [cause.kind for cause in causes(line)] == ["certificate"]


def test_pips_look_for_a_newer_pip_is_no_cause(causes):
    failure = (
        "Could not fetch URL https://127.0.0.1/simple/{}/: certificate verify failed - skipping\n"
    )
    found = causes(failure.format("pip") + failure.format("pool") + failure.format("pip"))
    assert [(cause.line, cause.kind) for cause in found] == [(2, "certificate")]


def gtest_case(output):
    return f"[ RUN      ] Pool.Works\n{output}\n[       OK ] Pool.Works (0 ms)\n"


@pytest.mark.parametrize("length", [0, 60_000], ids=["short", "over several blocks"])
def test_what_a_passing_gtest_case_prints_is_no_cause(causes, length):
    assert not causes(gtest_case("Connection refused\n" + FILLER * length))


def test_a_sanitizers_report_stands_although_the_case_says_ok(causes):
    assert causes(gtest_case("WARNING: ThreadSanitizer: data race"))[0].kind == "sanitizer"


def test_a_passing_case_does_not_excuse_a_test_that_runs_beside_it(causes):
    log = """
        1: Test command: /bin/pool
        1: [ RUN      ] Pool.Works
        1: error: meant
        2: error: real
        1: [       OK ] Pool.Works (0 ms)
    """
    assert [cause.text for cause in causes(log)] == ["error: real"]


def test_a_failed_tests_own_error_beats_the_verdict_of_ctest(causes):
    verdict = "1/2 Test #1: pool ......***Failed    0.01 sec\n"
    assert causes(verdict + "error: real\n")[0].line == 2
    assert causes(verbose_test(1, ["error: real", *["working"] * 99], "***Failed"))[0].line == 2
    for end in ("2/2 Test #2: other ...***Failed    0.01 sec", "0% tests passed, 1 tests failed"):
        assert causes(f"{verdict}{end}\nerror: another's\n")[0].line == 1


def test_a_traced_command_that_fails_in_silence_is_named(causes):
    found = causes("built\n+ grep -q pool list\n+ exit 1\nExited with code 1\n")
    assert (found[0].text, found[0].generic) == ("+ grep -q pool list", True)


def test_an_action_that_failed_is_found_among_the_steps_that_follow_it(causes):
    log = """
        ##[group]Run some/action@v1
        ##[error]the image could not be pushed
        ##[group]Run some/report@v1
        Error: no coverage report was found
        Post job cleanup.
        Failed to save the cache
    """
    assert causes(log)[0].line == 2


def test_an_attempt_that_was_retried_and_an_allowed_failure_are_not_the_cause(causes):
    log = """
        --- step: Lint
        a.c:1:1: error: too long
        ci-matrix: step 'Lint' exited with code 1; it has `allow_failure`, so the job goes on
        --- step: Test
        E   assert flaky
        ci-matrix: 2 tests failed (a, b); running only those again
        --- step: Test (failed tests, retry 1)
        E   assert steady
        ci-matrix: failed: in step 'Test', 1 test failed (b)
    """
    assert [cause.text for cause in causes(log)] == ["E   assert steady"]
