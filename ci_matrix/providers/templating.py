"""The Jinja environment for CI files. Tags are <% %> and <%= %>, since providers use braces."""

import json
import shlex
import traceback
from collections import deque
from collections.abc import Callable, Mapping

import jinja2
import yaml

from ci_matrix.errors import BadFileError, Location, Problem, suggest
from ci_matrix.files import TEMPLATES, Folder
from ci_matrix.matrix.load import MATRIX_FILES
from ci_matrix.matrix.plan import Plan
from ci_matrix.matrix.reading.document import YamlLoader
from ci_matrix.matrix.reading.limits import new_budget
from ci_matrix.matrix.reading.metered_jinja import MeteredEnvironment
from ci_matrix.providers import exchange
from ci_matrix.providers.rendering import MARK

_PREFIX = "builtin/"


def command_line(plan: Plan) -> str:
    """How to call the tool from the project's root."""
    return (
        "ci-matrix" if plan.file in MATRIX_FILES else f"ci-matrix --file {shlex.quote(plan.file)}"
    )


class Templates:
    """A provider's templates. `escape` keeps text from being read as the provider's syntax."""

    def __init__(self, plan: Plan, provider: str, escape: Callable[[str], str]) -> None:
        self._escape = escape
        self._header = (
            f"{MARK} from {plan.file}. Do not edit; run `{command_line(plan)} generate`.\n\n"
        )
        self._own = _own_templates(plan, provider)
        self._at = Location(plan.providers[provider].templates)
        kind = MeteredEnvironment if self._own else jinja2.Environment
        self._environment = kind(
            block_start_string="<%",
            block_end_string="%>",
            variable_start_string="<%=",
            variable_end_string="%>",
            comment_start_string="<%#",
            comment_end_string="%>",
            trim_blocks=True,
            optimized=False,  # it costs more than it saves
            loader=jinja2.FunctionLoader(self._source),
            undefined=jinja2.StrictUndefined,
            keep_trailing_newline=True,
        )
        self._environment.filters |= {"quote": self.quote, "flow": self.flow}
        self._environment.globals = {
            "command": command_line(plan),
            "install": plan.install,
            "folders": exchange.FOLDERS,
        }

    def quote(self, text: str) -> str:
        """A YAML string that no reader takes for anything else."""
        text = self._escape(text)
        if '"' in text and "'" not in text and text.isascii() and text.isprintable():
            return f"'{text}'"
        return json.dumps(text, ensure_ascii=False)

    def flow(self, value: object) -> str:
        if isinstance(value, str):
            return self.quote(value)
        if isinstance(value, Mapping):
            return "{" + ", ".join(f"{key}: {self.flow(item)}" for key, item in value.items()) + "}"
        if isinstance(value, list | tuple):
            return f"[{', '.join(map(self.flow, value))}]"
        return json.dumps(value)

    def render(self, name: str, **variables: object) -> str:
        if self._own:
            text = self._render_checked(name, variables)
        else:
            text = self._environment.get_template(name).render(variables)
        return self._header + text.rstrip("\n") + "\n"

    def _render_checked(self, name: str, variables: Mapping[str, object]) -> str:
        at = Location(f"{self._at.file}/{name}") if name in self._own else self._at
        try:
            with new_budget() as budget:
                budget.this_render = 30_000_000  # a whole file, where a setting is a line
                text = self._environment.get_template(name).render(variables)
            deque(yaml.parse(text, YamlLoader), maxlen=0)
        except jinja2.TemplateSyntaxError as error:
            at = Location(f"{self._at.file}/{error.name}", error.lineno)
            raise BadFileError([Problem(at, f"bad template: {error.message}")]) from None
        except yaml.YAMLError as error:
            what = " ".join(str(error).split())
            raise BadFileError([Problem(at, f"this does not render as YAML: {what}")]) from None
        except Exception as error:  # a template can raise whatever Python does
            for frame in traceback.extract_tb(error.__traceback__):
                if frame.filename in self._own:
                    at = Location(f"{self._at.file}/{frame.filename}", frame.lineno or 1)
            raise BadFileError([Problem(at, f"this template fails: {error}")]) from None
        return text

    def _source(self, name: str) -> str | tuple[str, str, None] | None:
        if name in self._own:
            return self._own[name], name, None  # the file's name shows in a traceback
        plain = name.removeprefix(_PREFIX)
        return (TEMPLATES / plain).read_text("utf-8") if plain in built_in_names() else None


def built_in_names() -> list[str]:
    return sorted(path.relative_to(TEMPLATES).as_posix() for path in TEMPLATES.rglob("*.j2"))


def _own_templates(plan: Plan, provider: str) -> dict[str, str]:
    folder = plan.providers[provider].templates
    if not folder:
        return {}
    found = sorted(
        p.relative_to(plan.root / folder).as_posix() for p in (plan.root / folder).rglob("*.j2")
    )
    known = built_in_names()
    problems = [
        Problem(Location(f"{folder}/{name}"), f"this overrides no template{suggest(name, known)}")
        for name in found
        if name not in known
    ]
    if not found:
        problems.append(
            Problem(plan.providers[provider].at, f"{folder} holds none of {', '.join(known)}")
        )
    if problems:
        raise BadFileError(problems)
    return {name: Folder(plan.root).read(f"{folder}/{name}").text for name in found}
