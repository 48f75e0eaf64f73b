"""Reads a CircleCI config, spelling each job out for each use that a workflow makes of it."""
