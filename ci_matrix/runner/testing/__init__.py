"""Steps with `tests`: listing the tests, choosing among them, and reading each one's result.

`step` drives one such step, `selection` chooses, `outcome` sums up a try, and
`frameworks/` knows each tool's options.
"""
