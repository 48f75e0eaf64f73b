"""The copy of the working tree, and git in it."""

import pytest

from tests.project import Project
from tests.workbench import Workbench

pytestmark = pytest.mark.usefixtures("plain_environment")

FILES = "find . -name .git -prune -o ! -type d -print | LC_ALL=C sort"


def test_what_git_tracks_or_would_add_goes_in(anywhere):
    anywhere.define(job=[FILES, "./tool; readlink link"])
    anywhere.write(".gitignore", "build/\n*.o\n").write("build/big", "x").write("forced.o", "x")
    anywhere.write("deleted", "x").write("tool", "#!/bin/sh\necho ran\n").write("é 'odd'", "x")
    (anywhere.root / "tool").chmod(0o755)
    (anywhere.root / "link").symlink_to("./nowhere/")
    anywhere.commit()
    anywhere.git("add", "--force", "forced.o")
    anywhere.write("new", "x")
    (anywhere.root / "deleted").unlink()
    names = [".gitignore", "configs/matrix.yaml", "forced.o", "link", "new", "tool", "é 'odd'"]
    assert anywhere.run().ok().printed() == [*(f"./{name}" for name in names), "ran", "./nowhere/"]
    assert anywhere.record().dirty


def test_with_no_repository_the_ignore_file_still_counts(anywhere):
    anywhere.define(job=[FILES]).write(".gitignore", ".venv/\n").write(".venv/x", "x")
    for _ in ("before there is any state", "after"):
        assert anywhere.run().ok().printed() == ["./.gitignore", "./configs/matrix.yaml"]


@pytest.fixture
def with_git(anywhere):
    """The base image has no git, so it borrows this machine's."""
    if anywhere.engine:
        from tests.machines.servers import root_file_system

        anywhere.write("../git/root.tar", root_file_system("git", "sh", "bash", "sleep", "cat"))
        tag = f"git-{anywhere.root.parent.name.lower()}-{id(anywhere)}x"
        anywhere.engine.api.import_image(str(anywhere.root / "../git/root.tar"), tag)
        anywhere.image = tag
    yield anywhere
    if anywhere.engine:
        anywhere.engine.api.remove_image(tag)


def elsewhere(bench, root):
    return Workbench(root, bench.engine, bench.image)


def test_git_works_from_a_worktree_and_cannot_harm_it(with_git, tmp_path):
    commit = "git -c user.name=a -c user.email=a@b commit -q --allow-empty -m x; git tag -d v1"
    look = "git describe --tags; git branch --show-current; git status --short"
    with_git.define(job=[look, commit]).commit()
    with_git.git("tag", "v1")
    with_git.git("worktree", "add", "--quiet", "-b", "side", tmp_path / "side")
    side = elsewhere(with_git, tmp_path / "side").write("new", "x")
    assert side.run().ok().printed()[:3] == ["v1", "side", "?? new"]
    assert side.git("describe", "--tags") == "v1"


def test_git_works_in_and_around_submodules(with_git, tmp_path):
    inner = elsewhere(with_git, tmp_path / "inner").write("file", "inside\n")
    sha = inner.define(job=["git rev-parse HEAD; git status --short"]).commit()
    with_git.define(job=["cat lib/file; git -C lib rev-parse HEAD; git status --short"]).commit()
    for name in ("lib", "absent"):
        with_git.git("-c", "protocol.file.allow=always", "submodule", "-q", "add", inner.root, name)
    with_git.commit()
    with_git.git("submodule", "--quiet", "deinit", "absent")
    run = with_git.run().ok()
    assert run.printed() == ["inside", sha]
    assert "submodule absent is not initialised" in run.log()
    assert elsewhere(with_git, with_git.root / "lib").run().ok().printed() == [sha]


def test_a_submodules_commit_is_an_input(host, tmp_path):
    inner = elsewhere(host, tmp_path / "inner").write("file", "inside\n")
    inner.commit()
    host.define(job=["true"]).commit()
    host.git("-c", "protocol.file.allow=always", "submodule", "-q", "add", inner.root, "lib")
    assert [host.run("--cached").statuses["job"] for _ in range(2)] == ["passed", "cached"]
    host.git("-C", "lib", "commit", "--quiet", "--allow-empty", "--message=bump")
    assert host.run("--cached").statuses == {"job": "passed"}


def test_git_works_for_a_project_in_a_subfolder(with_git):
    project = elsewhere(with_git, with_git.root / "a/b").write("file", "1\n")
    project.define(
        build={"steps": ["echo 3 >made"], "artifacts": ["made"]},
        job={"needs": ["build"], "steps": ["git rev-parse HEAD; git status --short; cat made"]},
    )
    sha = with_git.write("outside", "x").commit()
    project.write("file", "2\n")
    assert project.run().ok().printed() == [sha, " M file", "?? made", "3"]


def test_shallow_and_borrowing_clones_work(host, tmp_path):
    host.define(job=["git fsck --no-dangling; git rev-list --count HEAD"]).commit()
    host.commit()
    host.git("clone", "--quiet", "--depth=1", f"file://{host.root}", tmp_path / "shallow")
    host.git("clone", "--quiet", "--shared", host.root, tmp_path / "shared")
    assert elsewhere(host, tmp_path / "shallow").run().ok().printed() == ["1"]
    assert elsewhere(host, tmp_path / "shared").run().ok().printed() == ["2"]


def test_many_loose_objects_go_in_as_one_pack(host):
    for number in range(150):
        host.write(f"files/{number}", str(number))
    host.define(job=["git fsck; git count-objects -v | grep -E '^(count|packs)'"]).commit()
    before = sorted(host.root.glob(".git/**/*"))
    assert host.run().ok().printed() == ["count: 0", "packs: 1"]
    assert sorted(host.root.glob(".git/**/*")) == before


def test_credentials_and_hooks_stay_behind(host):
    host.define(job=["git remote get-url origin; grep -rl hunter2 .git || echo none"]).commit()
    host.git("remote", "add", "origin", "https://me:hunter2@example.invalid/x.git")
    host.git("config", "http.https://example.invalid/.extraheader", "AUTHORIZATION: hunter2")
    host.write(".git/hooks/pre-push", "hunter2")
    assert host.run().ok().printed() == ["https://example.invalid/x.git", "none"]


def test_a_project_that_its_repository_ignores_still_has_its_files(host):
    outer = Project(host.root.parent).write(".gitignore", "project/\nuser-cache/\n")
    outer.commit()
    host.define(job=["ls; git rev-parse 2>/dev/null || echo no repository"])
    assert host.run().ok().printed() == ["configs", "no repository"]


def test_edits_during_a_run_do_not_reach_it(host):
    host.write("file", "before\n")
    host.define(a=[f"echo after >{host.root}/file"], b={"after": ["a"], "steps": ["cat file"]})
    assert host.run().ok().printed("b") == ["before"]
