"""The sample projects' tests belong to their own jobs, not to this suite."""

collect_ignore = ["projects"]
