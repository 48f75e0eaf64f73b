"""Which image a job would get, found without pulling or building anything."""

from pathlib import Path

from ci_matrix.machines.docker.engine import Engine, Image
from ci_matrix.machines.docker.images.platforms import Platform
from ci_matrix.machines.docker.images.recipe import Recipe, Target
from ci_matrix.matrix.job import ImageBuild


def on_engine(engine: Engine, root: Path, wanted: str | ImageBuild, platform: str) -> Image | None:
    """None if a run would first have to pull or build it."""
    chosen = Platform.parse(platform) if platform else None
    if isinstance(wanted, str):
        image = engine.find_image(wanted)
        return image if image and (not chosen or chosen.accepts(image.platform)) else None
    chosen = chosen or engine.platform
    recipe = Recipe(root, wanted, chosen, engine.platform)
    found = [on_engine(engine, root, name, own or platform) for name, own in recipe.bases.items()]
    bases = [image for image in found if image]
    if len(bases) < len(found):
        return None
    files = recipe.files(bases)
    target = Target(recipe, chosen, bases, files, recipe.hash(bases, files, chosen))
    return engine.find_image(target.tag)
