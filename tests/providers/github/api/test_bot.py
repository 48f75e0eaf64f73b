import json

import pytest
from markdown_it import MarkdownIt

from ci_matrix.providers.github.api.bot import retest_patterns
from tests.remote.server import refusal
from tests.remote.world import Ran, failure

PLEASE = "@ci-bot retest this please"


@pytest.mark.parametrize(
    ("text", "patterns"),
    [
        (PLEASE, []),
        ("retest this please", []),
        ("Retest this, please!", []),
        ("!retest", []),
        ("@CI-Bot: please retest", []),
        ("@ci-bot retest this please. The mirror was down.", []),
        ("Looks flaky. @ci-bot retest this", []),
        ("Rebased.\r\nretest this please\r\nThanks", []),
        ("> It failed\n\nretest this please", []),
        ("retest rocm please", ["*rocm*"]),
        ("@ci-bot retest cuda13.0 and `rocm` jobs please", ["*cuda13.0*", "*rocm*"]),
        ("@ci-bot retest *-cuda*-test, cpu.", ["*-cuda*-test", "*cpu*"]),
    ],
)
def test_these_ask_for_a_retest(text, patterns):
    assert retest_patterns(text, "ci-bot") == patterns


@pytest.mark.parametrize(
    "text",
    [
        f"```\n{PLEASE}\n```",
        f"~~~~\n```\n{PLEASE}",
        f"- Say:\n  ```\n  {PLEASE}\n  ```",
        f"    {PLEASE}",
        f"Say `{PLEASE}` for that",
        "`!retest`",
        f"> {PLEASE}",
        f"> Ada wrote:\n{PLEASE}",
        f"<blockquote>\n\n{PLEASE}\n\n</blockquote>",
        f"Say <code> {PLEASE}</code>",
        f"<!--\n{PLEASE}\n-->",
        "@other-bot retest this please",
        "@ci-bot2 retest this please",
        "Don't retest this please",
        "Retest results look fine",
        "@ci-bot retesting now",
        "retest $(reboot) please",
    ],
)
def test_these_do_not(text):
    assert retest_patterns(text, "ci-bot") is None


def say(project, body=PLEASE, login="ada", kind="User", issue=None):
    comment = {"id": 1, "body": body, "user": {"login": login, "type": kind}}
    event = {"issue": issue or {"number": 7, "pull_request": {}}, "comment": comment}
    return project.write("event.json", json.dumps(event)).cli("ci", "answer", "--event=event.json")


def reactions(github):
    return [request.body["content"] for request in github.asked("/reactions")]


def test_a_writer_gets_a_rerun_and_a_thumb_up(project, github):
    github.add_run({"cpu-test": failure(), "rocm-test": failure()})
    assert "rerunning rocm-test" in say(project, "retest rocm please").ok().err
    assert (len(github.asked(r"/jobs/\d+/rerun")), reactions(github)) == (1, ["+1"])


@pytest.mark.parametrize("login", ["eve", "stranger"])
def test_anyone_else_gets_a_thumb_down(project, github, login):
    github.add_run({"cpu-test": failure()})
    say(project, login=login).ok()
    assert (github.asked("/rerun"), reactions(github), github.comments) == ([], ["-1"], [])


def test_nothing_is_rerun_if_the_permission_cannot_be_read(project, github):
    github.add_run({"cpu-test": failure()})
    github.fail("/permission", refusal(403, "Resource not accessible by integration"))
    assert (say(project).code, github.writes) == (3, [])


@pytest.mark.parametrize(
    "how",
    [
        {"kind": "Bot"},
        {"issue": {"number": 7}},
        {"body": f"<!-- ci-matrix report: github -->\n\n{PLEASE}"},
        {"body": "Should we retest?"},
    ],
)
def test_other_comments_cost_no_request(project, github, how):
    say(project, **how).ok()
    assert not github.requests


@pytest.mark.parametrize(
    ("jobs", "state", "message"),
    [
        ({"cpu-test": failure(), "cuda-test": Ran(None)}, "open", "when it has ended"),
        ({"cpu-test": failure()}, "closed", "is closed"),
        ({}, "open", "has failed"),
    ],
)
def test_a_retest_that_cannot_start_is_answered_in_words(project, github, jobs, state, message):
    github.add_pull(7, state=state)
    github.add_run(jobs)
    say(project).ok()
    assert (github.asked("/rerun"), reactions(github)) == ([], ["confused"])
    assert message in github.comments[0]["body"]


def test_an_answer_keeps_a_job_name_as_code(project, github):
    github.add_run({"```\n\n@everyone <b>": failure()})
    say(project, "retest rocm please").ok()
    tokens = MarkdownIt().parse(github.comments[0]["body"])
    assert [token.type for token in tokens if "@everyone" in token.content] == ["code_block"]
