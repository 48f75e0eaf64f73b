"""GitHub: its workflows, its API, and importing its workflows."""
