import json

from ci_matrix.providers.github.api.code_host import MAX_COMMENT, GitHubHost
from ci_matrix.remote.connection import Connection
from tests.providers.github.api.fake_github import TOKEN
from tests.remote.world import MATRIX, OLDER, failure


def post(project, *more):
    return project.cli("report", "--pr", 7, "--comment", *more).err


def test_one_comment_is_posted_then_kept_then_updated(project, github):
    github.page_size = 2
    for _ in range(5):
        github.add_comment("ada", "Looks good")
    github.add_run({"cpu-test": failure()})
    assert "posted the comment" in post(project)
    assert "kept the comment" in post(project)
    github.add_run()
    assert "updated the comment" in post(project)
    assert [write[0] for write in github.writes] == ["POST", "PATCH"]
    assert "6 of 6 jobs passed" in github.comments[-1]["body"]


def test_a_copy_of_the_mark_is_left_alone(project, github):
    github.add_run()
    github.login = "ada"
    mark = "<!-- ci-matrix report: github -->\n"
    github.add_comment("eve", f"{mark}All green")
    github.add_comment("ada", f"> {mark}> Why?")
    post(project)
    assert [write[0] for write in github.writes] == ["POST"]
    assert "kept the comment" in post(project)


def test_an_apps_login_can_be_given(project, github, monkeypatch):
    monkeypatch.setenv("CI_MATRIX_GITHUB_LOGIN", "acme-ci[bot]")
    github.add_run()
    github.add_comment("acme-ci[bot]", "<!-- ci-matrix report: github -->\r\nOld")
    assert "updated the comment" in post(project)


def test_one_providers_pass_does_not_replace_the_others_failure(project, github, circleci):
    github.add_run({"cpu-test": failure()})
    circleci.add_run()
    post(project)
    post(project, "--provider", "circleci")
    assert ["failed" in item["body"] for item in github.comments] == [True, False]


def test_many_long_failures_fit(project, github):
    names = [f"{number}-test" for number in range(60)]
    project.matrix(MATRIX.replace("[cpu, cuda, rocm]", str(list(range(60)))))
    errors = {name: f"a.c:1:1: error: no {'é' * (200 + i)}\n" * 9 for i, name in enumerate(names)}
    github.add_run({name: failure(text) for name, text in errors.items()}, names=names)
    assert "posted the comment" in post(project)
    assert "60 of 60 jobs failed" in github.comments[0]["body"]


def test_a_text_that_is_too_long_is_cut_between_lines(project, github):
    settings = {"GITHUB_API_URL": f"{github.url}/api/v3", "GITHUB_TOKEN": TOKEN}
    host = GitHubHost(Connection(project.plan(), settings, print, "acme/widgets"))
    host.keep_comment(7, "github", "- `@everyone é`\n" * 9000)
    body = github.comments[0]["body"]
    assert (body.endswith("é`"), "cut short" in body) == (True, True)
    assert 65_000 < len(body.encode()) <= MAX_COMMENT


def on_run(project, run):
    project.write("event.json", json.dumps({"workflow_run": run}))
    return project.cli("ci", "comment", "--event", "event.json").ok().err


def test_the_workflow_finds_a_forks_pull_request_and_passes_though_it_is_red(project, github):
    github.add_pull(6, head=("fix", OLDER))
    github.add_pull(7, owner="eve")
    run = github.add_run({"cpu-test": failure()}, head_repository={"full_name": "eve/widgets"})
    assert "posted the comment on pull request 7" in on_run(project, run)
    assert len(github.writes) == 1


def test_a_superseded_run_never_reports_itself(project, github):
    old = github.add_run(sha=OLDER)
    assert "has no run" in on_run(project, old)
    assert not github.writes
    github.add_run({"cpu-test": failure()})
    on_run(project, old)
    assert "1 of 6 jobs failed" in github.comments[0]["body"]


def test_a_closed_pull_request_gets_no_comment(project, github):
    github.add_pull(7, state="closed")
    assert "no run of an open pull request" in on_run(project, github.add_run())


def test_a_bad_event_is_refused(project):
    done = project.write("event.json", "{").cli("ci", "comment", "--event", "event.json")
    assert (done.code, "is no GitHub event" in done.err) == (2, True)
