"""Answers a comment that asks for a retest."""

from urllib.parse import quote

from ci_matrix.errors import CiMatrixError, UsageError, abridge
from ci_matrix.providers.github.api import shapes
from ci_matrix.providers.github.api.comment import MARK
from ci_matrix.providers.github.api.event import Event
from ci_matrix.providers.github.api.phrases import retest_patterns
from ci_matrix.providers.github.api.repository import Repository
from ci_matrix.remote import retest
from ci_matrix.remote.connect import Connections
from ci_matrix.remote.errors import ServiceError, printable
from ci_matrix.remote.latest_runs import standing
from ci_matrix.remote.target import PullRequest


def answer(connections: Connections, event: Event) -> str:
    """Says what came of it."""
    options = connections.plan.providers.get("github")
    if not (options and options.bot):
        raise UsageError("there is no bot; add `providers: {github: {bot: NAME}}` to the matrix")
    comment, issue = event.comment, event.issue
    if not (comment and comment.user and issue and issue.pull_request is not None):
        return "this is no comment on a pull request"
    is_ours = comment.user.type == "Bot" or comment.body.startswith(MARK)
    patterns = None if is_ours else retest_patterns(comment.body, options.bot)
    if patterns is None:
        return "the comment asks for no retest"
    repository = connections.github
    reactions = f"/issues/comments/{comment.id}/reactions"
    if not _may_write(repository, comment.user.login):
        repository.write("POST", reactions, {"content": "-1"})
        return f"refused: {printable(comment.user.login)} has no write access"
    try:
        names = _retest(connections, issue.number, patterns)
    except CiMatrixError as error:
        why = printable(str(error), 1000)
        # Indented, it is code: it holds a stranger's job names, and so can ping nobody.
        reply = f"{MARK} answer -->\nThe retest did not start:\n\n    {why}"
        repository.write("POST", reactions, {"content": "confused"})
        repository.write("POST", f"/issues/{issue.number}/comments", {"body": reply})
        return f"refused: {why}"
    repository.write("POST", reactions, {"content": "+1"})
    return f"rerunning {abridge(names)}"


def _retest(connections: Connections, number: int, patterns: list[str]) -> list[str]:
    plan, service = connections.plan, connections.service("github")
    pull = PullRequest(connections, number)
    if not pull.is_open:
        raise UsageError("the pull request is closed; reopen it")
    reruns = retest.choose(plan, standing(plan, service, pull, None).current, patterns)
    if not reruns:
        raise UsageError(f"no job of {pull.title} has failed")
    return [job.name for rerun in retest.start(service, reruns) for job in rerun.jobs]


def _may_write(repository: Repository, login: str) -> bool:
    try:
        found = repository.get(f"/collaborators/{quote(login)}/permission", shapes.Permission)
    except ServiceError as error:
        if error.status != 404:
            raise
        return False
    return found.permission in ("admin", "write")
