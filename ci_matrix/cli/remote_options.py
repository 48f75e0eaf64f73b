"""Options that name a run on a provider, and the way from there to a report and back."""

import functools
import os
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from ci_matrix.cli.display.output import note
from ci_matrix.cli.options import Command
from ci_matrix.errors import UsageError

if TYPE_CHECKING:
    from ci_matrix.matrix.plan import Plan
    from ci_matrix.remote.connect import Connections
    from ci_matrix.report.evidence import Evidence
    from ci_matrix.report.model import Report

comment_option = click.option(
    "--comment", is_flag=True, help="Keep the report in a comment on the pull request."
)


class Remote(NamedTuple):
    pr: int | None = None
    commit: str | None = None
    pipeline: str | None = None
    provider: str | None = None
    repo: str | None = None

    def check(self, local: bool, comment: bool) -> None:
        """`local`: the command line names a run or a base on this machine."""
        if local and any(self):
            raise UsageError("RUN and --base are for local runs; drop them to ask a provider")
        if comment and (not self.pr or self.pipeline):
            raise UsageError("--comment is about a whole pull request; pass --pr N, no --pipeline")

    def evidence(self, plan: "Plan") -> "Evidence":
        from ci_matrix.remote import target
        from ci_matrix.remote.fetch import Fetched
        from ci_matrix.report.evidence import Evidence

        connections = connect(plan, self.repo)
        service = connections.service(self.provider)
        found = Fetched(
            plan, service, target.find(connections, self.pr, self.commit), self.pipeline
        )
        return Evidence(
            head=found.head,
            earlier=found.earlier,
            bases=found.bases,
            base_error=found.base_error,
            warnings=found.warnings,
            urls=found.urls,
            plan=plan,
            patch=found.patch,
        )

    def post(self, plan: "Plan", report: "Report") -> None:
        from ci_matrix.providers.github.api import comment
        from ci_matrix.report.formats.markdown import to_markdown

        assert self.pr
        connections = connect(plan, self.repo)
        provider, text = connections.provider(self.provider), to_markdown(report, comment.ROOM)
        done = comment.keep(connections.github, self.pr, provider, text, connections.login)
        note([f"{done} the comment on pull request {self.pr}"])


def provider_options(command: Command) -> Command:
    providers = click.Choice(["github", "circleci"])
    command = click.option("--repo", metavar="OWNER/NAME", help="Not the git remote's.")(command)
    return click.option("--provider", type=providers, help="[default: github, if used]")(command)


def pass_remote(command: Command) -> Command:
    """Hands the command `remote`."""

    @click.option("--pr", type=click.IntRange(1), metavar="N", help="This pull request's run.")
    @click.option("--commit", metavar="REV", help="This commit's runs on the provider.")
    @click.option("--pipeline", metavar="NAME", help="Only this pipeline's, on the provider.")
    @provider_options
    @functools.wraps(command)
    def wrapper(**arguments: Any) -> Any:
        remote = Remote(*(arguments.pop(name) for name in Remote._fields))
        if remote.pr and remote.commit:
            raise UsageError("--pr and --commit each name a run; pass one of them")
        return command(remote=remote, **arguments)

    return wrapper


def connect(plan: "Plan", repo: str | None = None) -> "Connections":
    from ci_matrix.remote.connect import Connections

    return Connections(plan, os.environ, lambda message: note([message]), repo or "")
