from pathlib import Path

import click

from ci_matrix.adopt.destination import Destination
from ci_matrix.adopt.importing import import_file
from ci_matrix.cli.display.new_matrix import show_new_matrix
from ci_matrix.cli.options import project_location, project_options
from ci_matrix.providers import registry


@click.command("import")
@project_options
@click.argument("source", metavar="FILE", type=click.Path(path_type=Path))
def command(source: Path) -> None:
    """Turn a provider's hand-written CI file into a matrix.

    Writes configs/matrix.yaml (or the file that --file names), with a matrix for each job. What
    cannot be translated is listed, and marked with TODO. Overwrites nothing.

    \b
    Examples:
      ci-matrix import .github/workflows/ci.yml
      ci-matrix import .github/workflows/docs.yml --file configs/docs.yaml
    """
    destination = Destination(*project_location())
    importers = [provider.importer() for provider in registry.all_providers()]
    show_new_matrix(import_file(source, destination, list(filter(None, importers))))
