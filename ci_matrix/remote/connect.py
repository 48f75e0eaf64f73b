"""Clients, from the environment and git's remotes.

No address comes from the project's files, where a pull request could send the token elsewhere.
"""

import re
from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

from ci_matrix import git
from ci_matrix.errors import UsageError
from ci_matrix.matrix.plan import Plan
from ci_matrix.providers.circleci.api.project import CLOUD, Project
from ci_matrix.providers.github.api.actions import Actions
from ci_matrix.providers.github.api.repository import HEADERS, Repository
from ci_matrix.remote.http import Http, Notify
from ci_matrix.remote.service import Service

GITHUB_URL = "https://api.github.com"
CIRCLECI_ARTIFACTS = "https://output.circle-artifacts.com"  # wants the token for private projects
TIMEOUT = 30

_NAME = r"(?!\.+(?:/|$))[\w.-]+"
_REPOSITORY = re.compile(f"{_NAME}/{_NAME}", re.ASCII)
_SLUG = re.compile(f"{_NAME}/{_NAME}/{_NAME}", re.ASCII)
_REMOTE = re.compile(r"(?:\w+://)?(?:[^/]*@)?([\w.-]+)(?::\d+/|[:/])/?([^/]+/[^/]+?)(?:\.git)?/?")


class Remote(NamedTuple):
    name: str = ""
    host: str = ""
    repository: str = ""


class Connections:
    """Each client is made on first use, so that only its own settings must be right."""

    def __init__(
        self, plan: Plan, environment: Mapping[str, str], notify: Notify, repository: str = ""
    ) -> None:
        self.plan = plan
        self._environment = environment
        self.notify = notify
        self.login = self._setting("CI_MATRIX_GITHUB_LOGIN")
        self._named = repository or environment.get("GITHUB_REPOSITORY", "")

    def provider(self, named: str | None) -> str:
        return named or ("circleci" if list(self.plan.providers) == ["circleci"] else "github")

    def service(self, provider: str | None) -> Service:
        return Actions(self.github) if self.provider(provider) == "github" else self._circleci()

    @cached_property
    def remote(self) -> Remote:
        """In a fork, pull requests are upstream's."""
        for name in ("upstream", "origin"):
            url = git.ask_line(self.plan.root, "remote", "get-url", name)
            if found := _REMOTE.fullmatch(url):
                return Remote(name, found[1].lower().removeprefix("ssh."), found[2])
        return Remote()

    @cached_property
    def github(self) -> Repository:
        name = self._repository()
        if self.remote.host not in ("", "github.com") and not self._setting("GITHUB_API_URL"):
            raise UsageError(
                f"the remote is on {self.remote.host}; set GITHUB_API_URL to its API, "
                f"such as https://{self.remote.host}/api/v3 or {GITHUB_URL}"
            )
        http = Http(
            name="GitHub",
            base=self._url("GITHUB_API_URL", GITHUB_URL),
            variable="GITHUB_TOKEN",
            token=self._token("GITHUB_TOKEN", "GH_TOKEN"),
            token_header=("Authorization", "Bearer "),
            headers=HEADERS,
            timeout=self._timeout(),
            notify=self.notify,
        )
        return Repository(http, name)

    def _circleci(self) -> Project:
        kind = "bb" if self.remote.host == "bitbucket.org" else "gh"
        slug = self._setting("CIRCLECI_PROJECT_SLUG") or f"{kind}/{self._repository()}"
        if not _SLUG.fullmatch(slug):
            raise UsageError("CIRCLECI_PROJECT_SLUG must be like gh/OWNER/NAME or circleci/ID/ID")
        base = self._url("CIRCLECI_API_URL", CLOUD)
        http = Http(
            name="CircleCI",
            base=base,
            variable="CIRCLE_TOKEN",
            token=self._token("CIRCLE_TOKEN", "CIRCLECI_TOKEN"),
            token_header=("Circle-Token", ""),
            token_origins=(CIRCLECI_ARTIFACTS,) if base == CLOUD else (),
            timeout=self._timeout(),
            notify=self.notify,
        )
        return Project(http, slug, self.plan.pipelines, self._setting("CIRCLECI_DEFINITION_ID"))

    def _repository(self) -> str:
        name = self._named or self.remote.repository
        if not _REPOSITORY.fullmatch(name):
            what = f"{name!r} is no repository" if name else "no git remote names a repository"
            raise UsageError(f"{what}; pass --repo OWNER/NAME")
        return name

    def _setting(self, variable: str) -> str:
        return self._environment.get(variable, "").strip()

    def _url(self, variable: str, default: str) -> str:
        url = self._setting(variable).rstrip("/") or default
        if not re.fullmatch(r"https?://[^\s/@?#]+(/[^\s?#]*)?", url):
            raise UsageError(f"{variable} must be a URL like {default}, with no password in it")
        return url

    def _token(self, *variables: str) -> str:
        variable = next(filter(self._setting, variables), variables[0])
        if not re.fullmatch(r"[!-~]*", self._setting(variable)):
            raise UsageError(f"{variable} holds characters that no token has; set it again")
        return self._setting(variable)

    def _timeout(self) -> float:
        text = self._setting("CI_MATRIX_TIMEOUT") or str(TIMEOUT)
        if not re.fullmatch(r"[0-9]{0,6}\.?[0-9]{1,3}", text) or not float(text):
            raise UsageError(f"CI_MATRIX_TIMEOUT must be seconds, such as {TIMEOUT}, not {text!r}")
        return float(text)
