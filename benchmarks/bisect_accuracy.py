"""How many runs `bisect` takes, and how often it names the wrong commit.

The search is the real one. The jobs are simulated, so that thousands of histories can be tried.
Run it from the repository's root: python -m benchmarks.bisect_accuracy
"""

from statistics import mean

from ci_matrix.bisection.search import Finding
from tests.bisection.histories import simulate

HISTORIES = 2000
CASES = {
    "steady, with no merges": {},
    "steady": {"merges": True},
    "steady, with three stretches that do not build": {"merges": True, "broken": 3},
    "half the time, `--repeat 10`": {"merges": True, "rate": 0.5, "repeat": 10},
    "half the time, `--repeat 5`": {"merges": True, "rate": 0.5, "repeat": 5},
    "half the time, `--repeat 3`": {"merges": True, "rate": 0.5, "repeat": 3},
    "half the time, with no `--repeat`": {"merges": True, "rate": 0.5},
}

print("| the failure | right | no name | wrong | mean runs | most runs |")
print("|---|--:|--:|--:|--:|--:|")
for title, options in CASES.items():
    outcomes = [simulate(seed, **options) for seed in range(HISTORIES)]
    named = [each for each in outcomes if each.conclusion.finding is Finding.CULPRIT]
    right = sum(each.conclusion.candidates == (each.culprit,) for each in named)
    runs = [len(each.runs) for each in outcomes]
    counts = f"{right:,} | {HISTORIES - len(named):,} | {len(named) - right:,}"
    print(f"| {title} | {counts} | {mean(runs):.1f} | {max(runs)} |")
