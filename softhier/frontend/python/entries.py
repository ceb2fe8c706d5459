"""Attributes, and entries of lists and dicts, that a loop or a branch assigns to.

Such an entry becomes a variable, and so is merged where paths meet. Its object holds a reference to that variable.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(eq=False)
class Entry:
    """It is its own key among a frame's variables. Where it is missing from those, it still has its first value."""

    label: str
    first: Any
    home: Any  # the region in which its object was made
    assigned_at: int = 0


def entries_in(variables: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
    return {key: value for key, value in variables.items() if isinstance(key, Entry)}


def hand_over(giver: Mapping[Hashable, Any], taker: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
    """The taker's own variables with the giver's entries. Objects are shared, so their entries follow each call."""
    return {key: value for key, value in taker.items() if not isinstance(key, Entry)} | entries_in(giver)
