"""Lets DaCe compile a graph with our storage types and our schedule for the host, so that `sdfg(...)` runs it."""

import dace
from dace import dtypes, registry
from dace.codegen.target import TargetCodeGenerator

from softhier.sdfg.descriptors import CLUSTERS, HBM, L1

dtypes.SCOPEDEFAULT_STORAGE[CLUSTERS] = dace.StorageType.Register
dtypes.SCOPEDEFAULT_SCHEDULE[CLUSTERS] = dace.ScheduleType.Sequential


@registry.autoregister_params(name="softhier")
class HostTarget(TargetCodeGenerator):
    """DaCe makes one for its own copy of each graph that it compiles. It leaves all the code to the CPU's target."""

    target_name, title, language = "softhier", "SoftHier", "cpp"

    def __init__(self, frame: object, sdfg: dace.SDFG) -> None:
        put_on_host(sdfg)


def put_on_host(sdfg: dace.SDFG) -> None:
    """Every memory becomes the host's, and the clusters take turns."""
    for _, _, array in sdfg.arrays_recursive():
        if array.storage in (HBM, L1):
            array.storage = dace.StorageType.CPU_Heap
    for node, _ in sdfg.all_nodes_recursive():
        if isinstance(node, dace.nodes.MapEntry) and node.map.schedule == CLUSTERS:
            node.map.schedule = dace.ScheduleType.Sequential
