"""The one comment that we keep on a pull request for each provider."""

from ci_matrix.providers.github.api import shapes
from ci_matrix.providers.github.api.repository import Repository
from ci_matrix.remote.errors import ServiceError

MAX_SIZE = 65_536  # characters; we count bytes, which is never too few
ROOM = MAX_SIZE - 200  # what is left for the report
MARK = "<!-- ci-matrix"
WORKFLOW_LOGIN = "github-actions[bot]"


def keep(repository: Repository, number: int, provider: str, report: str, login: str = "") -> str:
    """Says what was done: posted, updated or kept. `login` is the token's, if GitHub won't say."""
    mark = f"{MARK} report: {provider} -->\n"
    body = (mark + _fitted(report)).rstrip()
    author = (login or _login(repository)).lower()
    for comment in repository.items(f"/issues/{number}/comments", list[shapes.Comment]):
        text = comment.body.replace("\r\n", "\n").rstrip()
        # Anyone can copy the mark.
        if text.startswith(mark) and comment.user and comment.user.login.lower() == author:
            if text == body:
                return "kept"
            repository.write("PATCH", f"/issues/comments/{comment.id}", {"body": body})
            return "updated"
    repository.write("POST", f"/issues/{number}/comments", {"body": body})
    return "posted"


def _login(repository: Repository) -> str:
    try:
        return repository.http.get("/user", shapes.User).login
    except ServiceError as error:
        if error.status not in (403, 404):  # which is the answer to a workflow or an app
            raise
        return WORKFLOW_LOGIN


def _fitted(report: str) -> str:
    """Cut between lines, so that no escaped text is left bare. The end may be inside a fence."""
    data = report.encode(errors="replace")
    if len(data) <= ROOM:
        return data.decode()
    kept = data[:ROOM].rpartition(b"\n")[0].decode()
    return f"This report is cut short; `ci-matrix report` prints it all.\n\n{kept}"
