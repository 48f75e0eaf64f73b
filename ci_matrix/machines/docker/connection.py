"""Finding the engine as the docker command would, and saying what its faults mean."""

import http.client
import os
import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import docker
import requests
import urllib3
from docker.context import ContextAPI
from docker.errors import APIError, DockerException
from docker.utils import kwargs_from_env

from ci_matrix.errors import MachineError
from ci_matrix.machines.sandbox import TransientError

DEFAULT_SOCKET = "/var/run/docker.sock"
FULL_DISK = "the engine's disk is full; `ci-matrix clean` and `docker system prune` free space"
_CONNECT_SECONDS = 20
_CALL_SECONDS = 300  # a busy engine is slow; only a job's own timeout should be strict
_BROKEN = (requests.RequestException, urllib3.exceptions.HTTPError, http.client.HTTPException)
_LASTING = re.compile(
    "not found|no such|denied|unauthorized|authentication|credentials|unknown|invalid"
    "|could not select|error gathering|unable to find|x509",
    re.IGNORECASE,
)


class Engine:
    def __init__(self, api: docker.APIClient, address: str) -> None:
        self.api, self.address = api, address
        self.info: dict[str, Any] = api.info()
        self.cpus: int = self.info.get("NCPU") or 1
        self.memory: int = self.info.get("MemTotal") or 0
        self.is_podman = "BuildahVersion" in self.info
        self.id: str = address if self.is_podman else self.info.get("ID") or address

    def has_security(self, name: str) -> bool:
        """Such as rootless or selinux."""
        return any(f"name={name}" in option for option in self.info.get("SecurityOptions") or ())

    @property
    def is_local(self) -> bool:
        """A socket proves nothing: it may lead to a virtual machine, or out of our container."""
        where = self.info.get("Name"), self.info.get("KernelVersion")
        return self.address.startswith("unix") and where == (platform.node(), platform.release())

    def request(self, method: str, path: str, **options: Any) -> requests.Response:
        """A streamed call, however long it stays silent. The SDK's own can lose the first bytes."""
        url = f"{self.api.base_url}/v{self.api.api_version}{path}"
        response = self.api.request(method, url, stream=True, timeout=None, **options)
        try:
            response.raise_for_status()
        except requests.HTTPError as error:
            docker.errors.create_api_error_from_http_exception(error)
        return response

    @contextmanager
    def translate_errors(self, doing: str) -> Iterator[None]:
        try:
            yield
        except APIError as error:
            raise fault(doing, str(error.explanation or error), error.is_server_error()) from error
        except DockerException as error:
            raise fault(doing, str(error), may_pass=False) from error
        except (*_BROKEN, ConnectionError) as error:
            lost = f"the engine at {self.address} stopped answering"
            raise TransientError(f"cannot {doing}: {lost}; see `ci-matrix doctor`") from error


def fault(doing: str, message: str, may_pass: bool = True) -> MachineError:
    if re.search("no space left|disk quota exceeded", message, re.IGNORECASE):
        return MachineError(f"cannot {doing}: {FULL_DISK}")
    passing = may_pass and not _LASTING.search(message)
    return (TransientError if passing else MachineError)(
        f"cannot {doing}: {' '.join(message.split())}"
    )


def connect() -> Engine:
    address = os.environ.get("DOCKER_HOST", "the current Docker context")
    try:
        settings = _settings()
        address = settings["base_url"]
        if address.startswith("ssh://"):
            from ci_matrix.machines.docker import ssh

            api = ssh.client(address, _CONNECT_SECONDS)
        else:
            api = docker.APIClient(timeout=_CONNECT_SECONDS, **settings)
        api.trust_env = False  # a web proxy or its CA bundle is not meant for the engine
        engine = Engine(api, address)
    except (DockerException, OSError, ValueError, *_BROKEN) as error:
        raise MachineError(
            f"no Docker engine answers at {address} ({_cause(error)}).\n{_advice(error)}, "
            "or pass --host to run the jobs on this machine with no container."
        ) from None
    api.timeout = _CALL_SECONDS
    if engine.info.get("OSType", "linux") != "linux":
        raise MachineError("the engine runs Windows containers; switch it to Linux, or use --host")
    return engine


def _settings() -> dict[str, Any]:
    settings: dict[str, Any] = dict(kwargs_from_env())
    if "base_url" in settings:
        return settings
    named = os.environ.get("DOCKER_CONTEXT")
    if named and not ContextAPI.get_context(named):
        raise ValueError(f"DOCKER_CONTEXT names {named}, which `docker context ls` does not list")
    settings |= ContextAPI.kwargs_from_context()
    address = settings.get("base_url") or f"unix://{DEFAULT_SOCKET}"
    if address.endswith(DEFAULT_SOCKET) and address.startswith(("unix:", "http+unix:")):
        user = os.environ.get("XDG_RUNTIME_DIR", "/run")
        usual = (DEFAULT_SOCKET, f"{user}/docker.sock", f"{user}/podman/podman.sock")
        address = f"unix://{next((path for path in usual if Path(path).exists()), DEFAULT_SOCKET)}"
    return settings | {"base_url": address}


def _cause(error: BaseException) -> str:
    while deeper := error.__cause__ or (not error.__suppress_context__ and error.__context__):
        error = deeper
    return getattr(error, "strerror", None) or str(error)


def _advice(error: BaseException) -> str:
    if "Permission denied" in _cause(error) and "publickey" not in _cause(error):
        return "Join the docker group (`sudo usermod -aG docker $USER`, then log in again)"
    return "Start one (`sudo systemctl start docker`, or Docker Desktop), set DOCKER_HOST"
