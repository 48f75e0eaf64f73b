"""How long a service asks us to wait."""

import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime

UNSAID = 60  # seconds, as GitHub advises when it names no time


def rate_limit_wait(
    status: int, headers: Mapping[str, str], message: str, tries: int
) -> float | None:
    """None if the answer is no rate limit: a 403 may as well be a plain refusal."""
    spent = headers.get("x-ratelimit-remaining") == "0"
    said = spent or "retry-after" in headers or "rate limit" in message.lower()
    if not (status == 429 or (status == 403 and said)):
        return None
    with suppress(ValueError):
        if after := headers.get("retry-after", ""):
            return int(after) if after.isdigit() else _until(_timestamp(after), headers)
        if spent:
            return _until(int(headers.get("x-ratelimit-reset", "")), headers)
    return UNSAID * 2.0 ** (tries - 1)


def _until(moment: float, headers: Mapping[str, str]) -> float:
    """By the server's clock, since ours may differ."""
    now = _timestamp(headers["date"]) if "date" in headers else time.time()
    return max(moment - now, 0) + 1


def _timestamp(date: str) -> float:
    return parsedate_to_datetime(date).timestamp()
