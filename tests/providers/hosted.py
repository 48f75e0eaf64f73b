"""A small project for running generated files, and what the runs of it have in common."""

import os
import sys
import sysconfig
from pathlib import Path

MATRIX = """
install: INSTALL
pipelines:
  pr: {on: pull_request}
  release: {on: push, tags: ["v*"]}
  manual: {on: manual}
defaults: {image: debian:12-slim}
matrices:
  m:
    axes: {accel: [cpu, rocm]}
    env: {LEVEL: 3.10}
    paths: [src/]
    jobs:
      build:
        cache: [.cache]
        artifacts: [out]
        steps:
          - name: Compile
            run: |
              test ! -e src/broken
              mkdir -p out .cache
              echo run >> .cache/runs
              cat > out/tool <<'END'
              #!/bin/sh
              echo {% raw %}'${{ x }} \\\\ << y >>'{% endraw %}
              END
              chmod +x out/tool
              ln -s tool out/link
              touch out/.hidden
          - echo "cached $(wc -l < .cache/runs)"
      test:
        needs: build
        secrets: [TOKEN]
        junit: [report.xml]
        steps:
          - |
            test -L out/link && test -f out/.hidden
            env | grep -vE '^(HOSTNAME|CI_MATRIX_ENV)=' | sort | sed 's/^/seen /'
            echo "seen $(out/link) $PWD $(id -u) $(git --version 2> /dev/null)"
            echo '::error::not ours'
            echo '<testsuite><testcase name="t"/></testsuite>' > report.xml
"""
ROCM_ONLY = "# except-branches: rocm/*\nrocm\n"
SECRET = "hunter2-hunter2"


def set_up(project, wheel=None, more=""):
    """With no wheel, the project's own template skips installing, which takes seconds a job."""
    text = MATRIX.replace("INSTALL", str(wheel or ".")) + more
    if not wheel:
        text += "providers: {github: {templates: own}, circleci: {templates: own}}\n"
        skip_installing(project)
    project.matrix(text).disabled(ROCM_ONLY).write("src/a.c", "")
    return regenerate(project)


def skip_installing(project):
    """Writes the templates `own`, whose install script uses the command of these tests."""
    tool = project.root.parent / "tool"
    (tool / "path").mkdir(parents=True, exist_ok=True)
    (tool / "path/ci-matrix").symlink_to(Path(sys.executable).with_name("ci-matrix"))
    return project.write("own/install.sh.j2", f"tool={tool}\n")


def regenerate(project):
    project.cli("generate").ok()
    return project.commit()


def machine_environment():
    """A runner's, on which pip installs our wheel and borrows its dependencies from this Python."""
    kept = {k: v for k, v in os.environ.items() if k in ("HOME", "PATH") or k.startswith("DOCKER_")}
    return kept | {
        "PATH": f"{Path(sys.executable).resolve().parent}:{os.defpath}:{os.environ['PATH']}",
        "PYTHONPATH": sysconfig.get_path("purelib"),
        "PIP_NO_INDEX": "1",
        "PIP_NO_DEPS": "1",
        "PIP_IGNORE_INSTALLED": "1",
    }


def seen(log):
    return [line for line in log.splitlines() if line.startswith("seen ")]
