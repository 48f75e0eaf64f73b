"""`keep`: files that are saved from every try."""

from pathlib import Path

SECRET = "hunter2-Xy9pass"


def names_in(folder):
    return sorted(str(p.relative_to(folder)) for p in Path(folder).rglob("*") if not p.is_dir())


def test_every_try_keeps_its_files_but_no_secret_or_link(anywhere, monkeypatch):
    monkeypatch.setenv("TOKEN", SECRET)
    step = (
        r"printf '\0\377' >core.1; printf '\0%s\0' $TOKEN >core.2; ln -s /etc/passwd core.3;"
        "echo $TOKEN | gzip >core.4; echo x | gzip | head -c 15 >core.5;"
        "mkdir -p logs/a; echo x >logs/a/b; false"
    )
    anywhere.define(
        job={"keep": ["core.*", "logs"], "retries": 1, "secrets": ["TOKEN"], "steps": [step]},
        nothing={"keep": ["core.*"], "steps": ["true"]},
    )
    run = anywhere.run()
    assert run.statuses == {"job": "failed", "nothing": "passed"}
    assert run.jobs["nothing"]["kept"] is None
    first, second = (attempt.kept for attempt in anywhere.record().jobs[0].tries)
    assert first != second == Path(run.jobs["job"]["kept"])
    assert names_in(first) == names_in(second) == ["core.1", "core.5", "logs/a/b"]
    assert (second / "core.1").read_bytes() == b"\0\377"
    assert "withholds core.2" in run.log() and "core.3, which is a link" in run.log()


def test_a_reused_job_still_has_its_kept_files(host):
    first = host.define(job={"keep": ["out"], "steps": ["touch out"]}).run().jobs["job"]
    again = host.run("--cached").jobs["job"]
    assert again["status"] == "cached" and again["kept"] != first["kept"]
    assert names_in(again["kept"]) == ["out"]


def test_in_ci_kept_files_go_to_the_results_and_to_post_steps(host, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    github = {"post_steps": [{"run": "ls"}]}
    host.define(job={"keep": ["core.*"], "github": github, "steps": ["touch core.12:30; false"]})
    host.commit()
    assert host.cli("ci", "run", "job").code == 1
    assert names_in(host.root / ".ci-matrix/ci/results/jobs/job/try-1/keep") == ["core.12%3A30"]
    assert (host.root / "core.12:30").exists()
