"""Choosing among the tests that a step has listed."""

from typing import NamedTuple

from ci_matrix.matrix.choosing_tests import name_matcher
from ci_matrix.matrix.job import Shard, TestChoice
from ci_matrix.matrix.shards import Sharding
from ci_matrix.runner.testing.frameworks.framework import Listing


class Selection(NamedTuple):
    chosen: list[str]  # in the listing's order, each once
    disabled: set[str]  # of this shard; with --include-disabled, they are among the chosen
    listed: int  # in all shards
    matching: int  # of those, how many `run -k` leaves


def select_tests(listing: Listing, choice: TestChoice, shard: Shard | None) -> Selection:
    listed = list(dict.fromkeys(listing.names))
    names = matching = [name for name in listed if choice.keyword in name]
    if shard:
        shard_of = Sharding(choice.times, shard.count).shard_of
        leaders = _leaders(listing)
        names = [name for name in names if shard_of(leaders.get(name, name)) == shard.number]
    is_disabled, is_exempt = name_matcher(choice.disabled), name_matcher(choice.exempt)
    disabled = {name for name in names if is_disabled(name) and not is_exempt(name)}
    if not choice.include_disabled:
        names = [name for name in names if name not in disabled]
    return Selection(names, disabled, len(listed), len(matching))


def _leaders(listing: Listing) -> dict[str, str]:
    """For each linked test, the first name of its chain. The whole chain goes where that does."""
    neighbours: dict[str, list[str]] = {}
    for one, other in listing.links:
        neighbours.setdefault(one, []).append(other)
        neighbours.setdefault(other, []).append(one)
    leaders: dict[str, str] = {}
    for first in sorted(neighbours):
        waiting = [first]
        while waiting:
            name = waiting.pop()
            if name not in leaders:
                leaders[name] = first
                waiting += neighbours[name]
    return leaders
