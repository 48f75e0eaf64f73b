"""Hiding secrets in a stream of bytes, wherever the stream is cut."""

import os
import re
from collections.abc import Iterable

MASK = b"***"
SHORTEST_LINE = 4  # a lone brace of a JSON key is no secret


class Masker:
    def __init__(self, secrets: Iterable[str]) -> None:
        values = {os.fsencode(secret).strip() for secret in secrets} - {b""}
        lines = {line.strip() for value in values for line in value.splitlines()}
        values |= {line for line in lines if len(line) >= SHORTEST_LINE}
        self._values = sorted(values, key=len, reverse=True)
        self._pattern = re.compile(b"|".join(map(re.escape, self._values)))
        self._held = b""

    def feed(self, data: bytes) -> bytes:
        """What is safe to show. An end that may be the start of a secret is held back."""
        if not self._values:
            return data
        data = self._held + data
        shown, position, doubt = [], 0, self._doubt(data, 0)
        while (found := self._pattern.search(data, position)) and found.start() < doubt:
            shown += [data[position : found.start()], MASK]
            position = found.end()
            if position > doubt:
                doubt = self._doubt(data, position)
        self._held = data[doubt:]
        return b"".join([*shown, data[position:doubt]])

    def flush(self) -> bytes:
        held, self._held = self._held, b""
        return self.mask(held)

    def mask(self, data: bytes) -> bytes:
        """For text that is whole."""
        return self._pattern.sub(MASK, data) if self._values else data

    def _doubt(self, data: bytes, start: int) -> int:
        """The first place from which the rest of the data could grow into a secret."""
        first = len(data)
        for value in self._values:
            at = data.find(value[:1], max(start, len(data) - len(value) + 1))
            while 0 <= at < first and not value.startswith(data[at:]):
                at = data.find(value[:1], at + 1)
            if 0 <= at < first:
                first = at
        return first
