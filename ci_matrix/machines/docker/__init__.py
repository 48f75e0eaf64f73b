"""A Docker or Podman engine. Only this package imports the Docker SDK.

`spec`, `images.access` and `images.recipe` do not, so a dry run and a run on the host can use them.
"""
