"""The event that started a workflow: another workflow's run, or a comment."""

from pathlib import Path

import msgspec

from ci_matrix.errors import UsageError
from ci_matrix.providers.github.api.shapes import Comment, Run


class Issue(msgspec.Struct, frozen=True):
    number: int
    pull_request: dict[str, object] | None = None


class Event(msgspec.Struct, frozen=True):
    workflow_run: Run | None = None
    issue: Issue | None = None
    comment: Comment | None = None


def read(path: Path) -> Event:
    try:
        return msgspec.json.decode(path.read_bytes(), type=Event)
    except (OSError, ValueError, msgspec.DecodeError) as error:
        raise UsageError(f"{path} is no GitHub event ({error}); check GITHUB_EVENT_PATH") from None
