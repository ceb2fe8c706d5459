"""The rows about the DMA, the network and barriers."""

import re
from dataclasses import dataclass

from softhier import Machine, load_machine
from softhier.sim import HbmArray

from calibration.experiment import (
    FORGIVEN_CYCLES,
    FORGIVEN_WITH_HBM_READS,
    HBM_BYTES,
    Experiment,
    LeftOutError,
    Row,
    controller_at,
    l1_buffers,
    machine_of,
    program,
)

_FLOW = re.compile(r"(\d+):(\d+)([<>])(?:(\d+):(\d+)|([a-z]+)(\d+))")


@dataclass(frozen=True)
class Shape:
    row_bytes: int
    rows: int = 1
    source_stride: int = 0
    target_stride: int = 0

    @property
    def source_bytes(self) -> int:
        return (self.rows - 1) * self.source_stride + self.row_bytes

    @property
    def target_bytes(self) -> int:
        return (self.rows - 1) * self.target_stride + self.row_bytes


def _experiment(row: Row, flows: list[str], shape: Shape) -> Experiment:
    """Flows are written as in dma_contention.csv, or are "local" or "zero" for one transfer on cluster 0:0."""
    machine = machine_of(row["config"])
    calls: dict[str, list[str]] = {}
    landed: dict[str, int] = {}
    lengths = {"source": 1, "target": 1}
    for number, flow in enumerate(flows):
        found = _FLOW.fullmatch(flow)
        issuer = f"AT({found[1]}, {found[2]})" if found else "AT(0, 0)"
        reads_hbm, writes_hbm = (bool(found and found[6] and found[3] == way) for way in "<>")
        # Transfers that land in one cluster each get a place of their own.
        receiver = f"AT({found[4]}, {found[5]})" if found and found[3] == ">" else issuer
        start = landed.get(receiver, 0)
        landed[receiver] = start + shape.target_bytes
        lengths["source"] = lengths["source"] if reads_hbm else shape.source_bytes
        lengths["target"] = lengths["target"] if writes_hbm else max(lengths["target"], landed[receiver])
        to, origin = f"sh_tile(target, {start}, {shape.target_stride})", f"sh_tile(source, 0, {shape.source_stride})"
        if found and found[6]:
            far = f"hbm{controller_at(machine, found[6], int(found[7]))}, {number * (256 << 10)}"
            ends = (
                (f"sh_tile({far}, {shape.target_stride})", origin)
                if writes_hbm
                else (to, f"sh_tile({far}, {shape.source_stride})")
            )
            call = f"sh_copy({', '.join(ends)}"
        elif found:
            call = f"sh_{'put' if found[3] == '>' else 'get'}({found[5]}, {found[4]}, {to}, {origin}"
        else:
            call = f"sh_copy({to}, {origin}"
        call = f"sh_clear({to}, {shape.row_bytes});" if flow == "zero" else f"{call}, {shape.rows}, {shape.row_bytes});"
        calls.setdefault(issuer, []).append(call)

    # Only the time matters, and the measured programs let such transfers land on top of one another.
    machine = load_machine(machine, {"l1.bytes": 16 << 20})
    buffers, clears = l1_buffers(machine, "SH_U8", 1, **lengths)
    hbm, declared = _hbm_buffers(
        machine, max(HBM_BYTES, len(flows) * (256 << 10) + max(shape.source_bytes, shape.target_bytes))
    )
    timed = "\n".join(f"if ({issuer}) {{ {' '.join(own)} }}" for issuer, own in calls.items())
    code = program(f"{timed}\nsh_wait_dma();", clears, f"{buffers}\n{declared}", " || ".join(calls))
    forgiven = FORGIVEN_WITH_HBM_READS if any(re.search("<[a-z]", flow) for flow in flows) else FORGIVEN_CYCLES
    return Experiment(machine, code, float(row["cycles"]), forgiven, hbm=hbm)


def _hbm_buffers(machine: Machine, size: int) -> tuple[dict[str, HbmArray], str]:
    arrays = {f"hbm{at}": HbmArray(at, 0, (size,), "uint8") for at in range(len(machine.controllers))}
    lines = [
        f'const sh_buffer {name} = {{"{name}", SH_U8, {size}, SH_HBM({a.controller}), 0}};'
        for name, a in arrays.items()
    ]
    return arrays, "\n".join(lines)


def _flow_of(row: Row) -> str:
    if row["pattern"] in ("local_l1_to_l1", "zero_fill"):
        return row["pattern"].split("_")[0]
    return f"{row['issuer_xy']}{'<' if row['pattern'].endswith('read') else '>'}{row['other_end']}"


def dma_1d(row: Row) -> Experiment:
    return _experiment(row, [_flow_of(row)], Shape(int(row["bytes"])))


def dma_2d(row: Row) -> Experiment:
    shape = Shape(*(int(row[key]) for key in ("row_bytes", "rows", "src_stride_bytes", "dst_stride_bytes")))
    return _experiment(row, [_flow_of(row)], shape)


def dma_contention(row: Row) -> Experiment:
    return _experiment(row, row["flows"].split(), Shape(int(row["bytes_per_flow"])))


_GROUPS = {
    "row": ["SH_OWN_ROW"],
    "column": ["SH_OWN_COL"],
    "all": ["(sh_group){0, 0}"],
    "block2x2": ["(sh_group){~1, ~1}"],
    "row_then_column_queued": ["SH_OWN_ROW", "SH_OWN_COL"],
}


def dma_collective(row: Row) -> Experiment:
    machine, count = machine_of(row["config"]), int(row["bytes"]) // 2
    kind, *how = row["pattern"].split("_")
    element = "SH_F16" if "fp16" in how else "SH_I16"
    buffers, clears = l1_buffers(machine, element, 2, source=count, target=2 * count)
    function = "sh_multicast(" if kind == "multicast" else f"sh_reduce(SH_{how[0].upper()}, "
    calls = [
        f"{function}{group}, sh_at(target, {number * count}), sh_at(source, 0), {count});"
        for number, group in enumerate(_GROUPS[row["group"]])
    ]
    issuers = " || ".join(f"AT({issuer.replace(':', ', ')})" for issuer in row["issuers_xy"].split())
    return Experiment(
        machine,
        program(f"{' '.join(calls)} sh_wait_dma();", clears, buffers, issuers),
        float(row["cycles"]),
        FORGIVEN_CYCLES,
    )


def barrier(row: Row) -> Experiment:
    if row["barrier"] in ("empty_loop", "intra_cluster"):
        raise LeftOutError("a cluster has one control thread, so there is no barrier inside it")
    if row["barrier"].endswith("polling"):
        raise LeftOutError("softhier.h has no barrier that polls")
    group = row["group_clusters_x_by_y"]
    call = "sh_barrier()" if group == "all" else f"sh_group_barrier({', '.join(group.split('x')[::-1])})"
    code = program(f"for (int i = 0; i < 16; i++) {call};")
    return Experiment(machine_of(row["config"]), code, float(row["cycles_per_iteration"]), repetitions=16)
