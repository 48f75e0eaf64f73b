"""CircleCI, as a provider."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from ci_matrix.providers.provider import Event, Provider, Rendering

if TYPE_CHECKING:
    from ci_matrix.adopt.model import Importer
    from ci_matrix.matrix.plan import Plan
    from ci_matrix.providers.graph import Graph
    from ci_matrix.providers.templating import Templates
    from ci_matrix.remote.client import Client
    from ci_matrix.remote.connection import Connection

CONFIG_FILE = ".circleci/config.yml"


class CircleCI(Provider):
    name = "circleci"
    generated_files = (CONFIG_FILE,)
    hand_written_advice = "CircleCI's can come back as `providers: {circleci: {base: FILE}}`"

    def render(self, plan: Plan, graphs: list[Graph], templates: Templates) -> Rendering:
        from ci_matrix.providers.circleci.render import render

        return render(plan, graphs, templates)

    def read_event(self, environment: Mapping[str, str]) -> Event | None:
        if not environment.get("CIRCLECI"):
            return None
        branch = environment.get("CIRCLE_BRANCH", "")
        return Event(self.name, branch, tag=environment.get("CIRCLE_TAG", ""))

    def client(self, connection: Connection) -> Client:
        from ci_matrix.providers.circleci.api.client import CircleCIClient

        return CircleCIClient(connection)

    def importer(self) -> Importer:
        from ci_matrix.providers.circleci import importer

        return importer

    def escape(self, text: str) -> str:
        return text.replace("<<", r"\<<")


PROVIDER = CircleCI()
