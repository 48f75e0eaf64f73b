"""Lending this machine's CA bundle to a build, so that none of it stays in the image.

BuildKit and Podman can mount it. The classic builder cannot, and whatever is copied in stays in a
layer. But a step that joins another container's network also shares its /etc/hosts and
/etc/resolv.conf, which are in no layer. So a container of ours carries the bundle at the end of its
/etc/hosts: resolvers pass over the certificates, and TLS libraries over the addresses.
"""

import re
from pathlib import Path

from ci_matrix.errors import MachineError
from ci_matrix.machines.docker.container import Container
from ci_matrix.machines.docker.images.dockerfile import Dockerfile
from ci_matrix.workspace import tars

BUILDKIT_MOUNT = "type=secret,id={},mode=0444"
PODMAN_MOUNT = "type=bind,source={},z"
_BUNDLE, _APT = ".ci-matrix-ca", ".ci-matrix-apt"
_VARIABLES = (
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "PIP_CERT",
    "GIT_SSL_CAINFO",
    "NODE_EXTRA_CA_CERTS",
    "CONDA_SSL_VERIFY",
    "CARGO_HTTP_CAINFO",
)
# apt reads no such variable, only a file of settings. To apt, the resolver's lines are a comment.
_CARRY = """set -e
{ echo; cat /ca.pem; } >>/etc/hosts
resolver=$(cat /etc/resolv.conf)
printf '%s\n/*\n%s\n*/\n' "$1" "$resolver" >/etc/resolv.conf
"""


def _apt_settings(bundle: str) -> str:
    return f'Acquire::https::CAInfo "{bundle}";'


def certificates(bundle: Path) -> bytes:
    """Only those: the file may hold a private key too."""
    advice = "name another with --ca-bundle, or none with --ca-bundle ''"
    try:
        data = bundle.read_bytes()
    except OSError as error:
        raise MachineError(
            f"cannot read the CA bundle {bundle}: {error.strerror}; {advice}"
        ) from None
    found = re.findall(rb"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----", data)
    if not found:
        raise MachineError(f"the CA bundle {bundle} holds no PEM certificate; {advice}")
    return b"\n".join([*found, b""])


def for_carrier(dockerfile: Dockerfile) -> Dockerfile:
    return _pointed_at(dockerfile, "/etc/hosts", "/etc/resolv.conf")


def for_mounts(dockerfile: Dockerfile, mount: str) -> Dockerfile:
    """Every RUN mounts the `files_to_mount`."""
    mounts = "".join(f" --mount={mount.format(n)},target=/run/{n}" for n in (_BUNDLE, _APT))
    lines = list(dockerfile.lines)
    for instruction in dockerfile.instructions:
        if instruction.keyword == "RUN":
            lines[instruction.first] = f"RUN{mounts}{lines[instruction.first].lstrip()[3:]}"
    return _pointed_at(Dockerfile("\n".join(lines)), f"/run/{_BUNDLE}", f"/run/{_APT}")


def files_to_mount(bundle: bytes) -> dict[str, bytes]:
    return {_BUNDLE: bundle, _APT: _apt_settings(f"/run/{_BUNDLE}").encode()} if bundle else {}


def for_steps(bundle: Path, folder: str) -> tuple[dict[str, str], dict[str, str]]:
    """Files to put in a container's folder, and the variables that point to them."""
    path = f"{folder}/{_BUNDLE}"
    files = {_BUNDLE: certificates(bundle).decode(errors="replace"), _APT: _apt_settings(path)}
    return files, _pointers(path, f"{folder}/{_APT}")


def _pointers(bundle: str, apt: str) -> dict[str, str]:
    return {**dict.fromkeys(_VARIABLES, bundle), "APT_CONFIG": apt}


def _pointed_at(dockerfile: Dockerfile, bundle: str, apt: str) -> Dockerfile:
    """An ARG, unlike an ENV, ends with the build."""
    settings = " ".join(f"{name}={path}" for name, path in _pointers(bundle, apt).items())
    return dockerfile.with_each_stage(f"ARG {settings}")


def carry(carrier: Container, image: str, network: str, bundle: bytes) -> str:
    """Start the container, and give the network mode for the build's steps."""
    carrier.create(image, {"NetworkMode": network} if network else {}, user="0")
    carrier.put(tars.encode([tars.file("ca.pem", bundle)]))
    carrier.start()
    if complaint := carrier.ask(_CARRY, _apt_settings("/etc/hosts")):
        raise MachineError(f"cannot lend the CA bundle ({complaint.strip()}); use --ca-bundle ''")
    return f"container:{carrier.name}"
