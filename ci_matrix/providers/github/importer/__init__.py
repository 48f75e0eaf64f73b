"""Reads a GitHub workflow, spelling each job out for each of its combinations."""
