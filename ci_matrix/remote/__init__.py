"""GitHub and CircleCI over REST: their runs as records, comments, reruns and manual starts."""
