"""CircleCI: its config, its API, and importing its config."""
