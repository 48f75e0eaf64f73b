"""Sources, artifacts and caches, on their way into and out of a job."""
