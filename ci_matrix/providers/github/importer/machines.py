"""Where a job runs: `runs-on` as a runner, and `container` as an image."""

import re

from ci_matrix.adopt.data import items, spell, table
from ci_matrix.adopt.model import Combination, Hole, Source, UntranslatableError, checked, spoken
from ci_matrix.adopt.naming import name_for
from ci_matrix.matrix.reading import scalars
from ci_matrix.matrix.reading.document import Node, Table
from ci_matrix.providers.github.importer.context import Context
from ci_matrix.providers.github.importer.steps import read_env

_OPTION = re.compile(r"(--?[\w-]+)(?:[= ]+(?!-)(\S+))?")
_OPTIONS = {
    "--cpus": ("cpus", scalars.amount),
    "--ipc": ("ipc", scalars.line),
    "--memory": ("memory", scalars.size),
    "--shm-size": ("shm", scalars.size),
    "--user": ("user", scalars.line),
}
_LISTS = {"--cap-add": "cap_add", "--security-opt": "security_opt", "--device": "devices"}


def set_runner(node: Node, context: Context, source: Source, to: Combination) -> str:
    """Returns its operating system, as `runner.os` has it."""
    value = context.data(node)
    if isinstance(value, dict):
        if "group" in value:
            to.remark(node.at, "the runner group is left out; choose its runners by their labels")
        value = value.get("labels", "self-hosted")
    labels = [spell(label) for label in (value if isinstance(value, list) else [value])]
    for label in labels or [""]:
        checked((label,), scalars.line)
    runner = {"github": labels if labels[1:] else labels[0]}
    name = name_for(runner, "-".join(labels), source.runners)
    source.runners[name] = runner
    to.settings["runner"] = (Hole(name, "runner"),)
    words = " ".join(labels).lower()
    return "Windows" if "windows" in words else "macOS" if "macos" in words else "Linux"


def set_container(node: Node, context: Context, to: Combination) -> None:
    keys = table(node) if isinstance(node, Table) else {"image": node}
    if "image" not in keys:
        raise UntranslatableError("this container has no image")
    image = context.phrase(keys["image"])
    if not spoken(image):
        return
    if spoken(image).startswith("docker://"):
        image = (Hole(spoken(image).removeprefix("docker://"), "image"),)
    to.settings["image"] = checked(image, scalars.reference)
    to.env = read_env(keys.get("env"), context) | to.env
    if volumes := [checked(context.phrase(n), scalars.line) for n in items(keys.get("volumes"))]:
        to.settings["docker.volumes"] = volumes
    if "options" in keys:
        _options(keys["options"], context, to)
    for key in keys:
        if key not in ("image", "env", "volumes", "options"):
            to.remark(keys[key].at, f"the container's `{key}` is left out")


def _options(node: Node, context: Context, to: Combination) -> None:
    found = _OPTION.findall(spoken(context.phrase(node)))
    for flag, value in found:
        if flag in _OPTIONS:
            setting, parse = _OPTIONS[flag]
            to.settings[f"docker.{setting}"] = checked((value,), parse)
        elif flag in _LISTS:
            values = [checked((v,), scalars.line) for other, v in found if other == flag]
            to.settings[f"docker.{_LISTS[flag]}"] = values
        elif flag == "--gpus":
            to.settings["gpu"] = ("cuda",)
        else:
            to.remark(node.at, f"the container option {flag} is left out; see `docker`")
