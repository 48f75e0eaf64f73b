"""As much of a Dockerfile as it takes to know what goes into the image."""

import json
import re
import shlex
from collections.abc import Iterator, Mapping
from typing import NamedTuple

_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)(?::?([-+])([^}]*))?\})")
_HEREDOC = re.compile(r"(?<![^\s\d])<<-?([\"']?)([A-Za-z_]\w*)\1")
_CLASSIC_FLAGS = {"from", "chown", "platform"}  # any other flag needs BuildKit


class Instruction(NamedTuple):
    keyword: str
    flags: Mapping[str, str]
    text: str  # after the flags
    first: int  # its lines, counted from 0
    last: int
    has_heredoc: bool

    @property
    def words(self) -> list[str]:
        """The arguments, whether they are written as a JSON list or as in a shell."""
        for split in (json.loads, shlex.split):
            try:
                words = split(self.text)
            except ValueError:
                continue
            if isinstance(words, list):
                return [str(word) for word in words]
        return self.text.split()


class Dockerfile:
    def __init__(self, text: str) -> None:
        self.text = text
        self.lines = text.split("\n")
        self.instructions = list(self._parse())

    def _parse(self) -> Iterator[Instruction]:
        escape = "`" if re.match(r"(#.*=.*\n)*#\s*escape\s*=\s*`", self.text, re.I) else "\\"
        joined, first = "", 0
        lines = enumerate(map(str.rstrip, self.lines))
        for number, line in lines:
            if not line or line.lstrip().startswith("#"):
                continue
            if not joined:
                first = number
            joined += line.removesuffix(escape)
            if line.endswith(escape) and any(self.lines[number + 1 :]):
                continue
            keyword, flags, text = re.split(r"\s+((?:--\S+\s+)*)", f"{joined.strip()} ", maxsplit=1)
            # A heredoc's body belongs to this instruction, up to the line that ends it.
            ends = [found[2] for found in _HEREDOC.finditer(text)]
            ends = [end for end in ends if end in map(str.strip, self.lines[number + 1 :])]
            for end in ends:
                number = next((n for n, body in lines if body.strip() == end), number)
            named = dict(flag[2:].partition("=")[::2] for flag in flags.split())
            yield Instruction(keyword.upper(), named, text.strip(), first, number, bool(ends))
            joined = ""

    def stages(self, args: Mapping[str, str]) -> Iterator[tuple[str, Instruction]]:
        """Each instruction from the first FROM on, and the image that its stage stands on."""
        values: dict[str, str] = {}
        named: dict[str, str] = {}
        base = ""
        for instruction in self.instructions:
            words = instruction.words
            if instruction.keyword == "ARG" and not base:
                for name, _, default in (word.partition("=") for word in words):
                    values[name] = args.get(name, _expand(default, values))
            elif instruction.keyword == "FROM" and words:
                base = _expand(words[0], values) or "scratch"
                base = named.get(base.lower(), base)
                named.update((name.lower(), base) for name in words[2:])
            if base:
                yield base, instruction

    def bases(self, args: Mapping[str, str]) -> list[str]:
        """The images that it is built from, or copies from."""
        stages = {w.lower() for i in self.instructions if i.keyword == "FROM" for w in i.words[2:]}
        sources = (instruction.flags.get("from", "0") for instruction in self.instructions)
        copied = [s for s in sources if not (s.isdecimal() or s.lower() in stages or "$" in s)]
        found = dict.fromkeys([*(base for base, _ in self.stages(args)), *copied])
        return [name for name in found if name != "scratch"]

    def sources(self) -> list[str]:
        """Patterns for the parts of the context that it can read."""
        if any("mount" in instruction.flags for instruction in self.instructions):
            return ["."]
        copies = [i for i in self.instructions if i.keyword in ("COPY", "ADD")]
        found = [word for i in copies if "from" not in i.flags for word in i.words[:-1]]
        # A variable, an escape or `..` could name anything, and so could a trigger.
        has_triggers = any(i.keyword == "ONBUILD" for i in self.instructions)
        if has_triggers or any(re.search(r"[$\\]|\[\^|\.\.", word) for word in found):
            return ["."]
        return [word.lstrip("/") or "." for word in found]

    def with_each_stage(self, line: str) -> "Dockerfile":
        """With one more instruction after every FROM."""
        ends = {i.last for i in self.instructions if i.keyword == "FROM"}
        lines = []
        for number, text in enumerate(self.lines):
            lines.append(text)
            if number in ends:
                lines.append(line)
        return Dockerfile("\n".join(lines))

    @property
    def needs_buildkit(self) -> bool:
        return any(
            instruction.has_heredoc or instruction.flags.keys() - _CLASSIC_FLAGS
            for instruction in self.instructions
            if instruction.keyword in ("RUN", "COPY", "ADD")
        )


def _expand(text: str, values: Mapping[str, str]) -> str:
    """Substitute $NAME, ${NAME}, ${NAME:-default} and ${NAME:+alternative}."""

    def value(found: re.Match[str]) -> str:
        known = values.get(found[1] or found[2], "")
        if found[3] == "+":
            return found[4] if known else ""
        return known or found[4] or ""

    return _VARIABLE.sub(value, text)
