"""An image that the engine has."""

from typing import TYPE_CHECKING, NamedTuple

from ci_matrix.runner.places import digest

if TYPE_CHECKING:
    from ci_matrix.machines.docker.connection import Engine


class Image(NamedTuple):
    name: str
    id: str
    content: str  # the same on every engine, which the id is not
    user: str
    home: str
    has_triggers: bool
    repositories: tuple[str, ...]  # that it was pulled from or pushed to


def look_up(engine: "Engine", name: str) -> Image | None:
    from docker.errors import NotFound

    with engine.translate_errors(f"look up the image {name}"):
        try:
            found = engine.api.inspect_image(name)  # type: ignore[no-untyped-call]
        except NotFound:
            return None
    config = found.get("Config") or {}
    env = dict(text.partition("=")[::2] for text in config.get("Env") or ())
    inherited = [config.get(key) or None for key in ("User", "WorkingDir", "Shell", "OnBuild")]
    return Image(
        name=name,
        id=found["Id"],
        content=digest(found["RootFS"].get("Layers"), env, inherited),
        user=config.get("User") or "",
        home=env.get("HOME", ""),
        has_triggers=bool(config.get("OnBuild")),
        repositories=tuple(text.partition("@")[0] for text in found.get("RepoDigests") or ()),
    )
