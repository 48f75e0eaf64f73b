"""Finding the commit that brought a job's failure.

`search` decides which commit to run next, from the commit graph in `commits` and the runs so far.
`bisection` runs it and keeps the results, and `symptom` says whether it failed in the same way.
"""
