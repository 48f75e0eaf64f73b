"""Finds providers by name, and imports each only when it is asked for."""

from collections.abc import Mapping
from importlib import import_module

from ci_matrix.providers.provider import Event, LogFormat, Provider

# Each package defines PROVIDER. Where a command must choose one, it prefers the earlier.
PACKAGES = {
    "github": "ci_matrix.providers.github",
    "circleci": "ci_matrix.providers.circleci",
}


def names() -> list[str]:
    return list(PACKAGES)


def get(name: str) -> Provider:
    provider: Provider = import_module(PACKAGES[name]).PROVIDER
    return provider


def all_providers() -> list[Provider]:
    return [get(name) for name in PACKAGES]


def current_event(environment: Mapping[str, str]) -> Event:
    """The run that this process is part of, according to the provider that started it."""
    for name in PACKAGES:
        event = get(name).read_event(environment)
        if event is not None:
            return event
    return Event()


def log_format(event: Event) -> LogFormat:
    if not event.provider:
        return LogFormat()
    return get(event.provider).log_format()
