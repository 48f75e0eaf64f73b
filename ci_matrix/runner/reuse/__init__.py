"""Taking an earlier pass in place of running a job.

`key` says what a job can see, and `past` what the run records hold. `lookup` uses both for a job
that is about to run, and `forecast` for one that is not. `stored_files` checks a pass's files.
"""
