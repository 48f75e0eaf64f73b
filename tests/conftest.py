import os
import shutil
import subprocess
import sys

import pytest
from hypothesis import HealthCheck, settings

from tests.project import REPOSITORY, Project

pytest_plugins = ["tests.workbench_fixtures"]

BASE_IMAGE = "debian:12-slim"

# This repository's matrix names a public registry. Only the `registry` fixture turns one on.
os.environ["CI_MATRIX_REGISTRY"] = ""

# Where the tests' programs come from. Any other is in the Debian package of the same name.
CONDA_TOOLS = {"act", "actionlint", "docker-buildx", "shellcheck"}
PYPI_TOOLS = {"check-jsonschema", "zizmor"}
DEBIAN_PACKAGES = {
    "ctest": "cmake",
    "docker": "docker.io",
    "dockerd": "docker.io",
    "dot": "graphviz",
    "gcov": "g++",
    "htpasswd": "apache2-utils",
    "newuidmap": "uidmap",
    "ninja": "ninja-build",
    "setpriv": "util-linux",
    "ssh": "openssh-client",
    "ssh-keygen": "openssh-client",
    "sshd": "openssh-server",
    "unshare": "util-linux",
}

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")


def unavailable(reason):
    """Skip the test; or fail it, where everything is meant to be installed."""
    if os.environ.get("CI_MATRIX_REQUIRE_ALL"):
        pytest.fail(reason)
    pytest.skip(reason)


def how_to_install(name):
    """The command that installs one of the programs that the tests use."""
    if name in CONDA_TOOLS:
        return 'scripts/test-tools && export PATH="$PWD/.tools/bin:$PATH"'
    if name in PYPI_TOOLS:
        return "pip install --editable '.[dev]'"
    return f"apt-get install {DEBIAN_PACKAGES.get(name, name)}"


def missing(name):
    """Skip the test because a program is not installed, and say how to install it."""
    unavailable(f"{name} is not installed; to get it, run: {how_to_install(name)}")


def tool(name):
    """The path of a program that the test needs. Skips the test if it is not installed."""
    return shutil.which(name) or missing(name)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


@pytest.fixture
def imported(project):
    """Imports the text, and checks that what was written passes `check`."""

    def run(text):
        project.write("ci.yml", text)
        result = project.cli("import", "ci.yml").ok()
        project.cli("check").ok()
        return result

    return run


@pytest.fixture(scope="session")
def engine():
    """A client of the real Docker engine, which has the base image."""
    import docker

    try:
        client = docker.from_env()
        client.images.get(BASE_IMAGE)
    except docker.errors.ImageNotFound:
        unavailable(f"the engine has no {BASE_IMAGE}; scripts/base-image provides it")
    except docker.errors.DockerException:
        unavailable("no Docker engine answers; start one (apt-get install docker.io)")
    yield client
    client.close()


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    build = [sys.executable, "-m", "hatchling", "build", "--target=wheel", f"--directory={folder}"]
    subprocess.run(build, cwd=REPOSITORY, check=True, capture_output=True)
    return next(folder.glob("*.whl"))
