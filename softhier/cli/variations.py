"""Reads the --vary flags of softhier-sweep."""

import itertools
import math
import re
from collections.abc import Sequence

from softhier.cli.loading import parse_value
from softhier.errors import ArgumentError

MOST_POINTS = 100_000
_TOKEN = re.compile(r""""[^"]*"|'[^']*'|.""", re.DOTALL)


def combinations(flags: Sequence[str]) -> list[dict[str, object]]:
    """Of the flags' values, the last flag changing fastest."""
    if not flags:
        raise ArgumentError("nothing is varied: add a flag such as --vary mesh.x=2,4,8")
    axes = list(map(_settings, flags))
    keys = [key for axis in axes for key in axis[0]]
    if twice := [key for key in keys if keys.count(key) > 1]:
        raise ArgumentError(f"{twice[0]} is varied twice: give all its values in one --vary")
    if (count := math.prod(map(len, axes))) > MOST_POINTS:
        raise ArgumentError(f"these flags make {count:,} points, but a sweep has at most {MOST_POINTS:,}")
    return [{key: value for part in parts for key, value in part.items()} for parts in itertools.product(*axes)]


def _settings(flag: str) -> list[dict[str, object]]:
    """Keys that are named together take the same value, or one each from values that colons join."""
    named, _, listed = flag.partition("=")
    keys, entries = [key.strip() for key in named.split(",")], _split(listed, ",")
    if not all(keys) or not all(entries) or len(set(keys)) < len(keys):
        raise ArgumentError(f"cannot read --vary {flag}: write it as in --vary mesh.x=2,4,8")
    settings = []
    for entry in dict.fromkeys(entries):
        texts = _split(entry, ":") if len(keys) > 1 else [entry]
        if len(texts) not in (1, len(keys)) or not all(texts):
            raise ArgumentError(f"--vary {named} has {len(keys)} keys, so {entry} must be one value or {len(keys)}")
        settings.append(dict(zip(keys, itertools.cycle(map(parse_value, texts)))))
    return settings


def _split(text: str, separator: str) -> list[str]:
    """Not within quotes or brackets."""
    pieces, depth = [""], 0
    for token in _TOKEN.findall(text):
        depth += (token in ("[", "{")) - (token in ("]", "}"))
        if token == separator and not depth:
            pieces.append("")
        else:
            pieces[-1] += token
    return [piece.strip() for piece in pieces]
