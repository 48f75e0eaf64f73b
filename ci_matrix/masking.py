"""Hiding secrets in a stream of bytes, wherever the stream is cut."""

import os
import re
from collections.abc import Iterable

MASK = b"***"
SHORTEST_LINE = 4  # a lone brace of a JSON key is no secret


class Masker:
    """Replaces each secret, and each line of one that has several, with the mask."""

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
        shown = []
        position = 0
        held_from = self._possible_secret_start(data, 0)
        for found in self._pattern.finditer(data):
            if found.start() >= held_from:
                break
            shown += [data[position : found.start()], MASK]
            position = found.end()
            if position > held_from:
                held_from = self._possible_secret_start(data, position)
        self._held = data[held_from:]
        return b"".join([*shown, data[position:held_from]])

    def flush(self) -> bytes:
        held, self._held = self._held, b""
        return self.mask(held)

    def mask(self, data: bytes) -> bytes:
        """Mask a whole text, as opposed to a piece of a stream."""
        return self._pattern.sub(MASK, data) if self._values else data

    def _possible_secret_start(self, data: bytes, start: int) -> int:
        """The first place from which the rest of the data could grow into a secret."""
        first = len(data)
        for value in self._values:
            at = data.find(value[:1], max(start, len(data) - len(value) + 1))
            while 0 <= at < first and not value.startswith(data[at:]):
                at = data.find(value[:1], at + 1)
            if 0 <= at < first:
                first = at
        return first
