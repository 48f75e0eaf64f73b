import click

from ci_matrix.cli.display.output import print_json
from ci_matrix.matrix.reading.schema import json_schema


@click.command("schema")
def command() -> None:
    """Print the JSON Schema of the matrix file, for editors.

    \b
    Example:
      ci-matrix schema > configs/matrix.schema.json
    """
    print_json(json_schema())
