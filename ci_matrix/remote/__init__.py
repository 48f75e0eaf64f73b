"""Fetching, rerunning and starting runs through any provider's API. Start at `client.py`."""
