"""GPUs: finding them, and giving each to one job at a time."""
