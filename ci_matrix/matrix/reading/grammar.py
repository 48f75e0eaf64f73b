"""The format of matrix.yaml."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ci_matrix.errors import Problem
from ci_matrix.matrix.job import Gpu
from ci_matrix.matrix.plan import RunnerTarget, Trigger
from ci_matrix.matrix.reading import scalars, spec
from ci_matrix.matrix.reading.document import Node, Table, Text
from ci_matrix.matrix.reading.selectors import Choice, Condition
from ci_matrix.matrix.reading.shapes import (
    Fields,
    Into,
    ListOf,
    MapOf,
    Record,
    Scalar,
    Shape,
    TextOr,
    Verbatim,
)
from ci_matrix.matrix.reading.value import Value


def _located(text: Text) -> Text:
    scalars.text(text)
    return text


def _setting(parse: Callable[[str], Any]) -> Scalar:
    return Scalar(parse, templated=True)


def _choice(fields: Fields) -> Choice:
    if not fields.origins:
        raise ValueError("an empty selector matches everything; name an axis")
    return Choice({Text.of(axis, fields.origins[axis]): values for axis, values in fields.items()})


def _version(text: str) -> int:
    if text != "1":
        raise ValueError(f"this ci-matrix reads version 1, not {text!r}; write 1, or upgrade it")
    return 1


def _script(text: str) -> str:
    if not text.strip():
        raise ValueError("this step is empty; write a command, or leave it out with `when`")
    return scalars.text(text)


def _project_path(text: Text) -> Text:
    scalars.inner_path(text)
    return text


AXIS_VALUES = ListOf(Scalar(_located), if_empty='no value is given; write one, or "" for none')
AXES = MapOf(scalars.identifier, AXIS_VALUES)
SELECTOR = TextOr(Scalar(Condition), Into(_choice, MapOf(str, AXIS_VALUES)))


def _step(templated: bool) -> Record:
    return Record(
        {
            "run": Scalar(_script, templated),
            "name": Scalar(scalars.text, templated),
            "when": SELECTOR,
            "env": MapOf(scalars.variable, Scalar(scalars.text, templated)),
            "cwd": Scalar(scalars.text, templated),
            "timeout": _setting(scalars.duration),
            "always": _setting(scalars.boolean),
            "raw": Scalar(scalars.boolean),
        },
        required=("run",),
    )


class StepShape:
    templated, raw = _step(templated=True), _step(templated=False)

    def read(self, node: Node, problems: list[Problem]) -> Any:
        if isinstance(node, Text):
            run = node
            node = Table({Text.of("run", run.at): run})
            node.at = run.at
        flag = node.get("raw") if isinstance(node, Table) else None
        raw = flag is not None and Scalar(scalars.boolean).read(flag, []) is True
        return (self.raw if raw else self.templated).read(node, problems)


STEP = StepShape()
WORDS = ListOf(_setting(scalars.line))
PATHS = ListOf(_setting(scalars.inner_path))
VARIABLES = MapOf(scalars.variable, _setting(scalars.text))

SETTINGS: dict[str, Shape] = {
    "steps": ListOf(STEP, if_empty="there are no steps; add one", flatten=True),
    "needs": WORDS,
    "after": WORDS,
    "image": TextOr(
        _setting(scalars.reference),
        Record(
            {
                "dockerfile": _setting(scalars.inner_path),
                "context": _setting(scalars.inner_path),
                "args": VARIABLES,
                "repository": _setting(scalars.reference),
            }
        ),
    ),
    "env": VARIABLES,
    "secrets": ListOf(_setting(scalars.variable)),
    "gpu": _setting(scalars.one_of(Gpu)),
    "gpus": _setting(scalars.integer(1)),
    "runner": _setting(scalars.line),
    "timeout": _setting(scalars.duration),
    "retries": _setting(scalars.integer(0, 100)),
    "shell": _setting(scalars.command),
    "docker": Record(
        {
            "memory": _setting(scalars.size),
            "cpus": _setting(scalars.amount),
            "shm": _setting(scalars.size),
            "network": _setting(scalars.text),
            "user": _setting(scalars.text),
            "cap_add": WORDS,
            "security_opt": WORDS,
            "devices": WORDS,
            "volumes": WORDS,
            "ipc": _setting(scalars.text),
        }
    ),
    "checkout": Record(
        {
            "depth": _setting(scalars.integer(0)),
            "submodules": _setting(lambda text: text == "recursive" or scalars.boolean(text)),
            "lfs": _setting(scalars.boolean),
        }
    ),
    "artifacts": PATHS,
    "junit": PATHS,
    "coverage": PATHS,
    "cache": WORDS,
    "pipelines": WORDS,
    "paths": ListOf(_setting(scalars.ignore_pattern)),
    "unstable": _setting(scalars.boolean),
}

JOB = Record({"name": _setting(scalars.name), "when": SELECTOR, "axes": AXES, **SETTINGS})

MATRIX = Record(
    {
        "name": _setting(scalars.name),
        "job_name": _setting(scalars.name),
        "axes": AXES,
        "exclude": ListOf(SELECTOR),
        "include": ListOf(MapOf(scalars.identifier, AXIS_VALUES, special={"jobs": AXIS_VALUES})),
        "jobs": MapOf(scalars.name, JOB),
        "overrides": ListOf(Record({"when": SELECTOR, **SETTINGS})),
        **SETTINGS,
    },
    required=("jobs",),
)

FACT = TextOr(Scalar(Value), Into(tuple, ListOf(Scalar(Value))))

IMPORTED_FILE = Record(
    {
        "version": Scalar(_version),
        "imports": ListOf(Scalar(_project_path)),
        "values": MapOf(scalars.identifier, MapOf(str, MapOf(scalars.identifier, FACT))),
        "matrices": MapOf(scalars.name, Into(spec.MatrixSpec.of, MATRIX)),
    },
    free_prefix="x-",
)

PIPELINE = Record(
    {
        "on": Into(Trigger, Scalar(scalars.one_of(Trigger))),
        "branches": Into(tuple, ListOf(Scalar(scalars.line))),
        "tags": Into(tuple, ListOf(Scalar(scalars.line))),
        "cron": Scalar(scalars.schedule),
        "cover": Scalar(scalars.integer(1, 3)),
        "when": SELECTOR,
    },
    required=("on",),
)


@dataclass(frozen=True, kw_only=True)
class ProviderGrammar:
    """A provider's part of the format. Its behaviour lives in its own package."""

    options: Record  # its entry under `providers`
    runner: Shape  # its entry in each of `runners`
    default_runner: RunnerTarget
    system_of: Callable[[RunnerTarget], str] = lambda target: ""  # "macOS", "Windows" or ""
    on_by_default: bool = False  # used by a project that has no `providers` key


GITHUB_DEFAULT_LABEL = "ubuntu-24.04"
CIRCLECI_MAC_CLASSES = ("macos.", "m2pro.", "m4pro.")  # how its macOS resource classes start


def _system_of(target: RunnerTarget) -> str:
    words = [target] if isinstance(target, str) else target
    for word in map(str.lower, words):
        if word.startswith(("macos", *CIRCLECI_MAC_CLASSES)):
            return "macOS"
        if word.startswith("windows"):
            return "Windows"
    return ""


LABELS = Into(tuple, ListOf(Scalar(scalars.line), if_empty="there is no label; write one, or none"))

PROVIDERS = {
    "github": ProviderGrammar(
        options=Record(
            {
                "templates": Scalar(_project_path),
                "comment": Scalar(scalars.boolean),
                "bot": Scalar(scalars.login),
            }
        ),
        runner=LABELS,
        default_runner=(GITHUB_DEFAULT_LABEL,),
        system_of=_system_of,
        on_by_default=True,
    ),
    "circleci": ProviderGrammar(
        options=Record(
            {
                "templates": Scalar(_project_path),
                "base": Scalar(_project_path),
                "schedules": Scalar(scalars.one_of(["config", "project"])),
            }
        ),
        runner=TextOr(Scalar(scalars.line), Verbatim()),
        default_runner="medium",
        system_of=_system_of,
        on_by_default=True,
    ),
}

RULE_FILES = ListOf(Scalar(_project_path))


def main_file() -> Record:
    """The shape of the matrix file, with a place for each of `PROVIDERS`."""
    runner = Record({name: provider.runner for name, provider in PROVIDERS.items()})
    providers = Record({name: provider.options for name, provider in PROVIDERS.items()})
    return Record(
        {
            **IMPORTED_FILE.shapes,
            "install": Scalar(scalars.install),
            "pipelines": MapOf(scalars.pipeline_name, PIPELINE),
            "runners": MapOf(scalars.name, runner),
            "providers": providers,
            "rules": RULE_FILES,
            "defaults": Record(SETTINGS),
        },
        free_prefix="x-",
    )
