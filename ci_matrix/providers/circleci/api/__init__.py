"""CircleCI: pipelines, workflows and what their jobs printed."""
