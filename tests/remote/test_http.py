import gzip
import time

import pytest

from ci_matrix.errors import CiMatrixError
from ci_matrix.providers.github.api.repository import Repository
from ci_matrix.remote.connection import Connection
from tests.providers.github.api.fake_github import REPO, TOKEN
from tests.remote.server import Reply, refusal
from tests.remote.world import ERROR, JOBS, failure, report

NOON = "Mon, 05 Jan 2026 12:00:00 GMT"
NOON_EPOCH = 1_767_614_400


def refused(project, code=3):
    done = project.cli("report", "--pr", 7)
    assert done.code == code, done.err
    assert TOKEN not in done.out + done.err
    return done.err


def spent(seconds):
    limits = {"x_ratelimit_remaining": 0, "x_ratelimit_reset": NOON_EPOCH + seconds}
    return refusal(403, "API rate limit exceeded", date=NOON, **limits)


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (refusal(429, "Slow down", retry_after=7), [7, 7]),
        (refusal(403, "Wait", retry_after=NOON.replace("00 G", "09 G"), date=NOON), [10, 10]),
        (spent(30), [31, 31]),
        (refusal(403, "You have exceeded a secondary rate limit"), [60, 120]),
        (refusal(429, "Slow down", retry_after="soon"), [60, 120]),
        (Reply(502, b"<html>Bad gateway"), [1, 2]),
        (Reply(body=lambda socket: None), [1, 2]),
    ],
)
def test_rate_limits_and_temporary_failures_are_waited_out(project, github, waits, reply, expected):
    github.add_run()
    github.fail("/pulls/7", reply, times=2)
    assert report(project)["outcome"] == "passed"
    assert waits == expected


def test_a_long_limit_ends_the_downloads_but_not_the_report(project, github, waits):
    github.add_run(dict.fromkeys(JOBS, failure()))
    github.fail("/artifacts", spent(1800))
    found = report(project)
    assert found["outcome"] == "failed"
    assert "try again in 31 min" in found["warnings"][0]
    assert (waits, github.asked("/logs")) == ([], [])


def test_a_plain_403_is_no_rate_limit(project, github, waits):
    github.fail("/pulls/7", refusal(403, f"Token {TOKEN} \x1b[2Jmay not", x_ratelimit_remaining=9))
    message = refused(project)
    assert "check the rights of GITHUB_TOKEN" in message
    assert (waits, "\x1b" in message) == ([], False)


def test_a_write_that_may_have_landed_is_not_repeated(project, github):
    github.add_run()
    github.fail("/comments", refusal(502, "Bad gateway"), method="POST")
    done = project.cli("report", "--pr", 7, "--comment")
    assert (done.code, len(github.writes)) == (3, 1)
    assert "6 of 6 jobs passed" in done.out


def test_a_failure_that_lasts_is_tried_three_times(project, github, waits):
    github.fail("/pulls/7", refusal(503, "Unavailable", retry_after=999), times=9)
    assert "answered 503 (Unavailable)" in refused(project)
    assert (len(github.asked("/pulls/7")), waits) == (3, [1, 2])


def test_a_write_whose_connection_drops_is_not_repeated(project, github):
    github.add_run()
    github.fail("/comments", Reply(body=lambda socket: None), method="POST")
    done = project.cli("report", "--pr", 7, "--comment")
    assert (done.code, len(github.writes)) == (3, 1)


def silent(socket):
    time.sleep(0.3)


def dripping(socket):
    socket.write(b"HTTP/1.1 200 OK\r\nContent-Length: 9999\r\n\r\n")
    for _ in range(999):
        socket.write(b" ")
        time.sleep(0.01)


def test_silence_times_out(project, github, monkeypatch):
    monkeypatch.setenv("CI_MATRIX_TIMEOUT", "0.1")
    github.fail("/pulls/7", Reply(body=silent), times=3)
    assert "gave no answer in 0.1 s" in refused(project)


def test_a_body_that_drips_times_out(project, github, monkeypatch):
    monkeypatch.setenv("CI_MATRIX_TIMEOUT", "0.5")
    monkeypatch.setattr("ci_matrix.remote.http.BODY_TIMEOUTS", 0.5)
    github.fail("/pulls/7", Reply(body=dripping))
    assert "stalled or broke off" in refused(project)


def test_half_a_log_is_neither_used_nor_kept(project, github, storage):
    github.add_run({"cpu-test": failure()})
    half = b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\nhalf"
    storage.fail("/blobs", Reply(body=lambda socket: socket.write(half)))
    warnings = " ".join(report(project)["warnings"])
    assert ("broke off" in warnings, "signed-secret" in warnings) == (True, False)
    assert report(project)["groups"][0]["cause"]["text"] == ERROR


def test_a_compressed_answer_is_read_whole(project, github, storage):
    github.add_run({"cpu-test": failure()})
    log = gzip.compress(b"compiling\n" * 100_000 + ERROR.encode())
    storage.fail("/blobs", Reply(body=log, headers={"Content-Encoding": "gzip"}))
    assert report(project)["groups"][0]["cause"]["line"] == 100_001


@pytest.mark.parametrize("body", [b"<html>Sign in", b'{"head": 3}', b"\xff"])
def test_an_answer_that_is_not_the_apis_points_at_the_url(project, github, body):
    github.fail("/pulls/7", Reply(body=body))
    assert "check the URL" in refused(project)


def test_a_server_that_is_down_is_said_to_be(project, github):
    github.close()
    assert "cannot be reached" in refused(project)


def moved(url):
    return Reply(301, headers={"Location": url})


def test_the_token_follows_a_redirect_on_its_own_host(project, github):
    github.add_run()
    github.fail("/pulls/8", moved(f"{REPO}/pulls/7"))
    assert report(project, "--pr", 8)["outcome"] == "passed"


def test_the_token_stays_behind_once_a_redirect_leaves_its_host(project, github, storage):
    github.fail("/pulls/7", moved(f"{storage.url}/away"))
    storage.fail("/away", moved(f"{github.url}{REPO}/pulls/7"))
    refused(project)
    sent = [request.headers["Authorization"] for request in (*github.requests, *storage.requests)]
    assert sent == [f"Bearer {TOKEN}", None, None]


def test_the_token_follows_no_link_to_a_next_page_elsewhere(project, github, storage):
    link = {"Link": f'<{storage.url}/page2>; rel="next"'}
    github.fail("/actions/runs", Reply(body={"workflow_runs": []}, headers=link))
    refused(project)
    assert [request.headers["Authorization"] for request in storage.requests] == [None]


@pytest.mark.parametrize("target", [f"{REPO}/pulls/7", "http://[", "file:///nothing"])
def test_redirects_that_lead_nowhere_end(project, github, target):
    github.fail("/pulls/7", moved(target), times=20)
    assert refused(project).startswith("error: ")


def test_netrc_replaces_no_token_and_reaches_no_storage(project, github, monkeypatch):
    project.write("netrc", "machine 127.0.0.1 login me password other")
    monkeypatch.setenv("NETRC", str(project.root / "netrc"))
    github.add_run({"cpu-test": failure()})
    assert report(project)["warnings"] == []


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("GITHUB_TOKEN", f"{TOKEN}\nmore"),
        ("GITHUB_API_URL", f"http://me:{TOKEN}@127.0.0.1:1"),
        ("GITHUB_API_URL", "127.0.0.1:1"),
        ("CI_MATRIX_TIMEOUT", "0"),
    ],
)
def test_a_bad_setting_is_named(project, monkeypatch, variable, value):
    monkeypatch.setenv(variable, value)
    assert variable in refused(project, code=2)


def test_without_a_token_the_error_asks_for_one(project, monkeypatch):
    monkeypatch.delenv("GITHUB_TOKEN")
    assert "set GITHUB_TOKEN" in refused(project)


@pytest.mark.parametrize(
    "url",
    [
        "git@git.example:acme/widgets.git",
        "https://me:secret@git.example/acme/widgets/",
        "ssh://git@git.example:2222/acme/widgets.git",
    ],
)
def test_the_repository_is_the_upstream_remotes(project, github, monkeypatch, url):
    monkeypatch.delenv("GITHUB_REPOSITORY")
    project.commit()
    assert "pass --repo" in refused(project, code=2)
    project.git("remote", "add", "origin", "git@git.example:me/fork.git")
    project.git("remote", "add", "upstream", url)
    github.add_run()
    assert report(project)["outcome"] == "passed"


def test_no_api_is_guessed_for_a_remote_on_another_host(project):
    project.commit()
    project.git("remote", "add", "origin", "git@git.example:acme/widgets.git")
    with pytest.raises(CiMatrixError, match="set GITHUB_API_URL"):
        Repository(Connection(project.plan(), {}, print))


def test_a_link_from_https_to_http_is_not_followed(project, github, storage):
    settings = {"GITHUB_API_URL": github.url.replace("http:", "https:")}
    http = Repository(Connection(project.plan(), settings, print, "acme/widgets")).http
    with pytest.raises(CiMatrixError, match="is not https"):
        http.send("GET", storage.link(b""))
    assert not storage.requests
