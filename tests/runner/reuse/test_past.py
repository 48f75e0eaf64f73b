"""What is believed of earlier runs, when their records are old, damaged or missing."""

import errno

import pytest

from ci_matrix.records import history
from ci_matrix.runner.reuse import past

pytestmark = pytest.mark.usefixtures("plain_environment")


def test_a_jobs_last_result_outlives_pruning(host, tmp_path, monkeypatch):
    monkeypatch.setattr(past, "KEPT_RUNS", 3)
    step = f"echo said; test -e {tmp_path}/$CI_MATRIX_JOB"
    host.define(a=[step], b=[step], c=["true"]).run()
    (tmp_path / "a").touch()
    for _ in range(5):
        host.run("a").ok()
    assert len(history.run_folders(host.root)) == 4
    assert "said" in host.cli("logs", "b").ok().out
    assert host.run("--failed").statuses == {"b": "failed"}
    assert host.run("--cached", "c").statuses == {"c": "cached"}


def _passes_and_then_fails(host, tmp_path):
    host.define(job=[f"cat {tmp_path}/word; grep -q good {tmp_path}/word"])
    host.write("../word", "good\n").run().ok()
    assert host.write("../word", "bad\n").run().code == 1
    return history.run_folders(host.root)[0] / history.RECORD


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(path.read_bytes()[:200]),
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(bytes(path.stat().st_size)),
        lambda path: path.unlink(),
    ],
)
@pytest.mark.parametrize("flag", ["--cached", "--failed"])
def test_no_pass_is_believed_from_behind_a_damaged_record(host, tmp_path, damage, flag):
    record = _passes_and_then_fails(host, tmp_path)
    damage(record)
    for command in (["report"], ["logs"], ["logs", "job"], ["logs", "--list"], ["why", "job"]):
        result = host.cli(*command)
        assert str(record) in result.err + result.out
        assert "good" not in result.out.splitlines()
    assert host.cli("report").code != 0
    outcome = host.run(flag)
    assert outcome.statuses == {"job": "failed"} and str(record) in outcome.err


def test_a_run_that_could_not_be_saved_hides_the_older_pass(host, tmp_path, monkeypatch):
    def full_disk(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    host.define(job=[f"test ! -e {tmp_path}/broken"]).run().ok()
    with monkeypatch.context() as patch:
        patch.setattr(history, "write_atomically", full_disk)
        assert "could not be saved" in host.write("../broken", "").run().err
    assert host.run("--cached").statuses == {"job": "failed"}


@pytest.mark.parametrize("name", ["artifacts.tar", "try-1/junit/r.xml", "try-1/keep/core"])
def test_a_pass_whose_files_have_changed_is_not_reused(host, name):
    build = {"steps": ["for f in out r.xml core; do echo '<good/>' >$f; done"]}
    build |= {"artifacts": ["out"], "junit": ["r.xml"], "keep": ["core"]}
    host.define(build=build, test={"needs": ["build"], "steps": ["grep good out"]}).run().ok()
    stored = host.record().jobs[0].log.parent / name
    stored.write_bytes(stored.read_bytes().replace(b"good", b"evil"))
    assert "gone or damaged" in host.cli("why", "build").out
    assert host.run("test").statuses == {"build": "passed", "test": "passed"}


def test_going_back_to_earlier_content_reuses_its_pass(host):
    host.define(job={"steps": ["cp input out"], "artifacts": ["out"]})
    first = host.write("input", "1").cli("run", "--json").json()["id"]
    host.write("input", "2").run().ok()
    assert host.write("input", "1").run("--cached").jobs["job"]["reused"]["run"] == first
