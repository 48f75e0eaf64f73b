"""Finds "retest this please" in a comment, where its author says it and does not just cite it."""

import re
from collections.abc import Iterator

from markdown_it import MarkdownIt

from ci_matrix.matrix.patterns import is_glob

_WORD = r"[A-Za-z0-9._+*?\[\]-]{1,200}"
_FILLER = frozenset({"the", "and", "job", "jobs", "failed"})
_EVERYTHING = frozenset({"this", "it", "all"})
_CITING_TAG = re.compile(r"<(/?)(?:blockquote|code|pre|q)\b", re.IGNORECASE)


def retest_patterns(comment: str, bot: str) -> list[str] | None:
    """None if it asks for nothing; empty if it asks for every failed job."""
    mention = rf"(?:^|\s)@{re.escape(bot)}[,:]?\s+(?:please\s+)?!?"
    # Without the mention or a `!`, only "please" tells a command from prose.
    command = re.compile(rf"(?:({mention}|^!)|^)retest(?![\w-])(.*)", re.IGNORECASE)
    for line in _own_lines(comment):
        if found := command.search(line):
            sentence = re.split(r"[.!?;:](?:\s|$)", found[2].lower(), maxsplit=1)[0]
            words = sentence.replace(",", " ").split()
            if found[1] or "please" in words:
                words = words[: words.index("please")] if "please" in words else words
                return _patterns([word for word in words if word not in _FILLER])
    return None


def _patterns(words: list[str]) -> list[str] | None:
    """A plain word is any part of a job's name."""
    if not words or words[0] in _EVERYTHING:
        return []
    if not all(re.fullmatch(_WORD, word) for word in words):
        return None
    return [word if is_glob(word) else f"*{word}*" for word in words]


def _own_lines(comment: str) -> Iterator[str]:
    """The text of its paragraphs, less quotations and code."""
    depth = 0
    # Emphasis is off, as it would eat the stars of a glob.
    for token in MarkdownIt("commonmark").disable("emphasis").parse(comment):
        depth += token.nesting if token.tag == "blockquote" else 0
        text = ""
        for part in token.children or [token]:
            if part.type in ("html_block", "html_inline"):
                depth += sum(-1 if end else 1 for end in _CITING_TAG.findall(part.content))
                depth = max(depth, 0)
            elif depth == 0 and part.type == "text":
                text += part.content
            elif depth == 0 and part.type == "code_inline":
                # People put job names in code, but a command there is only being shown.
                text += part.content if re.fullmatch(r"(?!!?retest$)\S+", part.content) else "`"
            elif part.type in ("softbreak", "hardbreak"):
                text += "\n"
        yield from (line.strip() for line in text.split("\n"))
