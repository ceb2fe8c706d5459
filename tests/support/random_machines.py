"""Any preset, shrunk so that small programs need several tiles and pieces, and with its memories wired anew."""

import random

from helpers import machine

_WIRINGS = [
    {},
    {},
    {"without": [("l1", "hbm")]},
    {"without": [("hbm", "ub"), ("ub", "hbm")]},
    {"without": [("l0c", "ub")], "with": [("l0c", "l1")]},
    {"with": [("l1", "l1"), ("l0c", "hbm")]},
    {"without": [("hbm", "l1"), ("l1", "hbm")]},
    {"in_l1": ["l0c"]},
    {"in_l1": ["l0a", "ub"], "with": [("l1", "l1")]},
]


def drawn_machine(preset, seed):
    rng, base = random.Random(f"{preset} {seed}"), machine(preset)
    changes = {"mesh__x": rng.randint(1, 4), "mesh__y": rng.randint(1, 4), "noc__flow_control": rng.random() < 0.7}
    changes["l1__bytes"] = rng.choice([base.l1.bytes, 100000, 30000])
    if not base.buffers:
        return machine(preset, **changes)

    wiring = rng.choice(_WIRINGS)
    home = dict.fromkeys(wiring.get("in_l1", ()), "l1")
    routes = {tuple(home.get(end, end) for end in route) for route in base.routes} - {("l1", "l1")}
    changes["routes"] = sorted(routes - set(wiring.get("without", ())) | set(wiring.get("with", ())))
    changes["mmu__memories"] = {purpose: home.get(name, name) for purpose, name in base.mmu.memories}
    changes["vector__memory"] = home.get(base.vector.memory, base.vector.memory)
    changes["pipelines__queue_depth"] = rng.choice([1, 4, 32])
    for name, memory in base.buffers.items():
        size = rng.choice([memory.bytes, 16384, 4096 if name == base.vector.memory else 1024])
        changes[f"buffers__{name}"] = False if name in home else {"bytes": size}
    return machine(preset, **changes)
