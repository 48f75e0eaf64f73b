"""Where a job runs: `runs-on` becomes a runner, and `container` an image."""

import re

from ci_matrix.adopt.model import (
    Combination,
    ImportedConfig,
    Substitution,
    UntranslatableError,
    to_text,
    validated,
)
from ci_matrix.adopt.nodes import as_list
from ci_matrix.adopt.values import format_value
from ci_matrix.matrix.reading import scalars
from ci_matrix.matrix.reading.document import Node, Table
from ci_matrix.providers.github.importer.context import Context
from ci_matrix.providers.github.importer.job_steps import read_env

_FLAG_AND_VALUE = re.compile(r"(--?[\w-]+)(?:[= ]+(?!-)(\S+))?")
# Flags of `docker create`, with our key under `docker` and its parser.
_FLAGS = {
    "--cpus": ("cpus", scalars.amount),
    "--ipc": ("ipc", scalars.line),
    "--memory": ("memory", scalars.size),
    "--shm-size": ("shm", scalars.size),
    "--user": ("user", scalars.line),
}
_REPEATED_FLAGS = {"--cap-add": "cap_add", "--security-opt": "security_opt", "--device": "devices"}


def set_runner(
    node: Node, context: Context, config: ImportedConfig, combination: Combination
) -> str:
    """Returns the runner's operating system, as GitHub's `runner.os` names it."""
    value = context.data(node)
    if isinstance(value, dict):
        if "group" in value:
            message = "the runner group is left out; choose its runners by their labels"
            combination.add_todo(node.at, message)
        value = value.get("labels", "self-hosted")
    if not isinstance(value, list):
        value = [value]
    labels = list(map(format_value, value))
    for label in labels or [""]:  # no label at all is rejected as an empty one is
        validated((label,), scalars.line)
    name = config.add_runner("-".join(labels), labels if len(labels) > 1 else labels[0])
    combination.settings["runner"] = (Substitution(name, "runner"),)

    all_labels = " ".join(labels).lower()
    for system in ("Windows", "macOS"):
        if system.lower() in all_labels:
            return system
    return "Linux"


def set_container(node: Node, context: Context, combination: Combination) -> None:
    keys: dict[str, Node] = node if isinstance(node, Table) else {"image": node}
    if "image" not in keys:
        raise UntranslatableError("this container has no image")
    image = context.interpolate(keys["image"])
    if not to_text(image):  # how a matrix asks for no container in some combinations
        return
    if to_text(image).startswith("docker://"):
        image = (Substitution(to_text(image).removeprefix("docker://"), "image"),)
    combination.settings["image"] = validated(image, scalars.reference)
    combination.env = read_env(keys.get("env"), context) | combination.env
    volumes = as_list(keys.get("volumes"))
    if volumes:
        combination.settings["docker.volumes"] = [
            validated(context.interpolate(volume), scalars.line) for volume in volumes
        ]
    if "options" in keys:
        _set_docker_options(keys["options"], context, combination)
    for key, value in keys.items():
        if key not in ("image", "env", "volumes", "options"):
            combination.add_todo(value.at, f"the container's `{key}` is left out")


def _set_docker_options(node: Node, context: Context, combination: Combination) -> None:
    options = _FLAG_AND_VALUE.findall(to_text(context.interpolate(node)))
    for flag, value in options:
        if flag in _FLAGS:
            setting, parse = _FLAGS[flag]
            combination.settings[f"docker.{setting}"] = validated((value,), parse)
        elif flag in _REPEATED_FLAGS:
            values = [validated((one,), scalars.line) for other, one in options if other == flag]
            combination.settings[f"docker.{_REPEATED_FLAGS[flag]}"] = values
        elif flag == "--gpus":
            combination.settings["gpu"] = ("cuda",)
        else:
            combination.add_todo(node.at, f"the container option {flag} is left out; see `docker`")
