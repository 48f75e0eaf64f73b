"""Edits to disabled-configs.txt. Each changes only its own lines, and has an exact inverse."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence

from ci_matrix.errors import BadFileError, Problem, UsageError
from ci_matrix.files import TextFile
from ci_matrix.matrix.disabled import DisabledList, Entry, Note, parse_disabled, split_lines
from ci_matrix.matrix.patterns import JobIndex, is_glob

# Heads a file that `disable` made, so that `enable` knows it may remove it again.
_NEW_FILE = "# Jobs that do not run. `ci-matrix disable` and `ci-matrix enable` edit this list.\n\n"
# Comments out an exemption that `disable` must drop, if `enable` could not otherwise restore it
# byte for byte.
_SUSPENDED = "#disabled-again "


class Editor:
    """Applies `disable` and `enable` to the lines of a disabled list, in memory."""

    def __init__(self, disabled: DisabledList, index: JobIndex) -> None:
        self._index = index
        self._file = disabled.file or TextFile(_NEW_FILE)
        self._lines = split_lines(self._file.text)
        ends = [line[len(line.rstrip("\r\n")) :] for line in self._lines]
        self._end = next(filter(None, ends), "\n")
        # Work on whole lines, and take the last end off again if the file had none.
        self._open_ended = bool(ends) and not ends[-1]
        if self._open_ended:
            self._lines[-1] += self._end

    def result(self) -> DisabledList:
        """The list as it stands. Its `file` is None when there should be no file."""
        text = "".join(self._lines)
        if text == _NEW_FILE:
            return DisabledList()
        if self._open_ended:
            text = re.sub(r"(\r\n|\r|\n)\Z", "", text)
        problems: list[Problem] = []
        parsed = parse_disabled(self._file._replace(text=text), problems)
        if problems:
            raise BadFileError(problems)
        return parsed

    def disable(self, pattern: str, note: Note) -> None:
        names = self._names(pattern)
        for entry in reversed(self.result().entries):
            if entry.exempts and (exempted := self._names(entry.pattern)) & names:
                self._drop_exemption(entry, exempted, pattern, names)
        current = self.result()
        own = [e for e in current.entries if not e.exempts and e.pattern.lower() == pattern.lower()]
        if own:
            self._update(own[0], _key_lines(note))
        elif note != Note() or not names or not names <= _always_off(current, self._index):
            self._append([*_key_lines(note).values(), pattern], current)

    def enable(self, pattern: str) -> None:
        names = self._names(pattern)
        entries = [entry for entry in self.result().entries if not entry.exempts]
        own = [entry for entry in entries if entry.pattern.lower() == pattern.lower()]
        if own:
            self._remove(own)
        else:
            self._remove([entry for entry in entries if self._is_within(entry, pattern, names)])
        self._restore_exemptions(names)
        # Undoing a `disable` of several jobs must leave what was disabled before it.
        if own and len(names) > 1:
            return
        still_off = names & self.result().covering(self._index).keys()
        if still_off == names and names and not is_glob(pattern):
            self._exempt(pattern)
        else:
            for name in sorted(still_off):
                self._exempt(name)

    def _names(self, pattern: str) -> set[str]:
        return {job.name for job in self._index.find(pattern)}

    def _is_within(self, entry: Entry, pattern: str, names: Collection[str]) -> bool:
        """A glob may be meant for future jobs too, so only another glob takes it away."""
        covered = self._names(entry.pattern)
        return (
            bool(covered) and covered <= set(names) and is_glob(pattern) >= is_glob(entry.pattern)
        )

    def _insert(self, place: int, lines: Iterable[str]) -> None:
        self._lines[place:place] = [line + self._end for line in lines]

    def _append(self, lines: Sequence[str], current: DisabledList) -> None:
        place = len(self._lines)
        # Keys at the very end belong to no entry, and must not come to belong to this one.
        if current.strays and all(map(str.strip, self._lines[current.strays[-1].line :])):
            place = current.strays[-1].line - 1
        self._insert(place, lines)

    def _update(self, entry: Entry, keys: Mapping[str, str]) -> None:
        self._insert(entry.at.line - 1, keys.values())
        for key, line in reversed(entry.key_lines):
            if key in keys:
                del self._lines[line - 1]

    def _remove(self, entries: Iterable[Entry]) -> None:
        gone = {line for e in entries for line in (e.at.line, *(line for _, line in e.key_lines))}
        self._lines = [line for number, line in enumerate(self._lines, 1) if number not in gone]

    def _exempt(self, pattern: str) -> None:
        """Below the last entry that disables it, and that entry's other exemptions."""
        covering = self.result().covering(self._index)
        place = max(
            (e.at.line for n in self._names(pattern) for e in covering.get(n, ())), default=0
        )
        while place < len(self._lines) and self._lines[place].startswith("!"):
            place += 1
        self._insert(place, [f"!{pattern}"])

    def _drop_exemption(
        self, entry: Entry, exempted: set[str], pattern: str, names: set[str]
    ) -> None:
        if is_glob(pattern) and pattern.lower() != entry.pattern.lower():
            return  # a new glob is written around the exemptions that there are
        if not exempted <= names:
            raise UsageError(
                f"{entry.at}: !{entry.pattern} exempts {pattern} along with other jobs, and an "
                "exemption always wins; narrow that line first"
            )
        before = list(self._lines)
        self._remove([entry])
        removed = list(self._lines)
        self._exempt(pattern)
        if self._lines == before and names <= self._covered_in(removed):
            self._lines = removed
            return
        self._lines = before
        for line in (entry.at.line, *(line for _, line in entry.key_lines)):
            self._lines[line - 1] = _SUSPENDED + self._lines[line - 1]

    def _covered_in(self, lines: list[str]) -> set[str]:
        return set(parse_disabled(TextFile("".join(lines)), []).covering(self._index))

    def _restore_exemptions(self, names: set[str]) -> None:
        """Restore the commented-out exemptions of these jobs."""
        waiting: list[int] = []
        for place, line in enumerate(self._lines):
            if line.startswith(_SUSPENDED):
                waiting.append(place)
                pattern = line.removeprefix(_SUSPENDED).partition("#")[0].strip(" \t\r\n!")
                if not pattern:  # one of the `# key:` lines above it
                    continue
                if self._names(pattern) <= names:
                    for number in waiting:
                        self._lines[number] = self._lines[number].removeprefix(_SUSPENDED)
                waiting = []


def _always_off(disabled: DisabledList, index: JobIndex) -> set[str]:
    covering = disabled.covering(index)
    return {
        n for n, entries in covering.items() if not all(e.note.except_branches for e in entries)
    }


def _key_lines(note: Note) -> dict[str, str]:
    return {key: f"# {key}: {value}" for key, value in note.written().items()}
