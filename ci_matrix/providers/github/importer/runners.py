"""Where a job runs: `runs-on` becomes a runner, and `container` an image."""

import re
from collections.abc import Mapping

from ci_matrix.adopt import stand_in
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
from ci_matrix.matrix.reading.provider_grammar import PROVIDERS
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
# What a whole word in a label says about the machine. Self-hosted labels are anyone's choice.
_SYSTEMS = {"Windows": r"windows|win\d*", "macOS": r"macos\d*|mac|osx|darwin"}
_ARCHITECTURES = {
    "arm64": r"arm|arm64|aarch64|graviton\d*",
    "amd64": r"x64|amd64|x86_64",
    **{name: name for name in ("ppc64le", "s390x")},
    "riscv64": r"riscv|riscv64",
}
_GPUS = {"rocm": r"rocm|amdgpu|mi\d{3}x?", "cuda": r"cuda\d*|nvidia|gpus?|t4|a10g?|[ahv]100|g4dn"}


def set_runner(
    node: Node, context: Context, config: ImportedConfig, combination: Combination
) -> str:
    """Returns the runner's operating system, as GitHub's `runner.os` names it."""
    value = context.data(node)
    group = ""
    if isinstance(value, dict):
        group, value = format_value(value.get("group")), value.get("labels", [])
    labels = list(map(format_value, value if isinstance(value, list) else [value]))
    names = [group, *labels] if group else labels
    for name in names or [""]:  # no label at all is rejected as an empty one is
        validated((name,), scalars.line)
    target: object = labels[0] if len(labels) == 1 else labels
    if group:
        target = {"group": group, "labels": target} if labels else {"group": group}

    text = " ".join(names).lower()
    system = _first_named(_SYSTEMS, text) or "Linux"
    machine = {"arch": _first_named(_ARCHITECTURES, text)}
    if not PROVIDERS["github"].os_of(tuple(labels)):
        machine["os"] = system.lower()
    if system == "Linux":
        machine["image"] = stand_in.base_image(text)
    name = config.add_runner("-".join(names), target, **machine)
    combination.settings["runner"] = (Substitution(name, "runner"),)
    gpu = _first_named(_GPUS, text)
    if gpu and system != "macOS":
        combination.settings["gpu"] = (gpu,)
    return system


def _first_named(patterns: Mapping[str, str], text: str) -> str:
    for name, pattern in patterns.items():
        if re.search(rf"(?<![a-z0-9])(?<!no-)({pattern})(?![a-z0-9])", text):
            return name
    return ""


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
