"""GitHub Actions, as a provider."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from ci_matrix.providers.provider import Event, LogFormat, Provider, Rendering
from ci_matrix.text import printable

if TYPE_CHECKING:
    from ci_matrix.adopt.model import Importer
    from ci_matrix.matrix.plan import Plan
    from ci_matrix.providers.graph import Graph
    from ci_matrix.providers.templating import Templates
    from ci_matrix.remote.client import Client
    from ci_matrix.remote.connection import Connection


class GitHub(Provider):
    name = "github"
    knows_labels = True
    generated_files = (".github/workflows/ci-matrix*.yml", ".github/actions/ci-matrix*/action.yml")

    def render(self, plan: Plan, graphs: list[Graph], templates: Templates) -> Rendering:
        from ci_matrix.providers.github.render import render

        return render(plan, graphs, templates)

    def read_event(self, environment: Mapping[str, str]) -> Event | None:
        if not environment.get("GITHUB_ACTIONS"):
            return None
        kind, _, ref = environment.get("GITHUB_REF", "").removeprefix("refs/").partition("/")
        branch = environment.get("GITHUB_HEAD_REF", "")  # set only for a pull request
        if kind == "tags":
            return Event(self.name, branch, tag=ref)
        if kind == "heads":
            return Event(self.name, branch or ref)
        return Event(self.name, branch)

    def client(self, connection: Connection) -> Client:
        from ci_matrix.providers.github.api.client import ActionsClient
        from ci_matrix.providers.github.api.repository import Repository

        return ActionsClient(Repository(connection))

    def example_runner(self, name: str) -> str:
        return f"[self-hosted, {name}]"

    def importer(self) -> Importer:
        from ci_matrix.providers.github import importer

        return importer

    def escape(self, text: str) -> str:
        return text.replace("${{", "${{ '${{' }}")

    def log_format(self) -> LogFormat:
        return GitHubLog()

    def download_outputs(self, needs: Sequence[str]) -> dict[str, str]:
        # The download action looks a name up directly, but lists the whole run to match a
        # pattern, so we use a pattern only for several artifacts.
        names = [f"artifacts-{need}" for need in needs]
        outputs = {"download-name": "", "download-pattern": ""}
        if len(names) == 1:
            outputs["download-name"] = names[0]
        elif names:
            outputs["download-pattern"] = "{" + ",".join(names) + "}"
        return outputs


class GitHubLog(LogFormat):
    """Folds each step, and annotates a failure.

    GitHub obeys workflow commands in whatever a job prints. So we turn them off with a random
    token, which the job does not know, and on again only for each command of ours.
    """

    def __init__(self) -> None:
        self._token = os.urandom(16).hex()

    def start(self) -> str:
        return f"::stop-commands::{self._token}\n"

    def step_started(self, title: str) -> str:
        return self._command("group", title)

    def step_ended(self) -> str:
        return self._command("endgroup")

    def annotation(self, text: str, is_error: bool) -> str:
        return self._command("error" if is_error else "warning", text)

    def end(self) -> str:
        return f"::{self._token}::\n"

    def _command(self, name: str, text: str = "") -> str:
        escaped = printable(text, 1000).replace("%", "%25")
        return f"{self.end()}::{name}::{escaped}\n{self.start()}"


PROVIDER = GitHub()
