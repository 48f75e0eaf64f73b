"""CI providers: one package for each, and what they share. Start at `provider.py`."""
