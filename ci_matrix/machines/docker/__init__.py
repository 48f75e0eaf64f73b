"""A Docker or Podman engine. Only this package imports the Docker SDK.

`spec` and `images.recipe` do not, so that a dry run and a run on the host can use them.
"""
