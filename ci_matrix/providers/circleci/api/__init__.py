"""CircleCI's API: pipelines, workflows and what their jobs printed."""
