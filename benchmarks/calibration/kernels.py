"""The rows about SoftHier's hand-written kernels."""

from pathlib import Path

from softhier.sim import HbmArray

from calibration.experiment import Experiment, LeftOutError, Row, controller_at, machine_of, with_all_of_l1


def _declared(name: str, array: HbmArray) -> str:
    return f'{{"{name}", SH_F16, {array.shape[0]}, SH_HBM({array.controller}), {array.offset}}}'


def gemm(row: Row) -> Experiment:
    if row["mode"] != "fp16":
        raise LeftOutError("softhier.h has no MMU mode without arithmetic")
    machine = with_all_of_l1(machine_of(row["config"]))
    sizes = {name.upper(): int(row[name]) for name in ("M", "N", "K", "tile_M", "tile_N", "tile_K")}
    m, n, k, side = sizes["M"], sizes["N"], sizes["K"], machine.mesh.x
    lines = [
        '#include "softhier_raw.h"',
        *(f"#define {name} {value}" for name, value in (sizes | {"SIDE": side}).items()),
    ]
    if row["kernel"] == "summa":
        west, south = (controller_at(machine, edge, 0) for edge in ("west", "south"))
        places = {"A": (west, 0, m * k), "B": (south, 0, k * n), "C": (west, 2 * m * k, m * n)}
        hbm = {name: HbmArray(at, offset, (length,), "float16") for name, (at, offset, length) in places.items()}
        lines += [f"static const sh_buffer {name} = {_declared(name, array)};" for name, array in hbm.items()]
    else:
        # Each edge node holds the tiles for its row or column one after another, as often as they are needed.
        length = m * n * (k // min(sizes["TILE_M"], sizes["TILE_N"]) + side) // side**2
        hbm = {}
        for edge in ("west", "south"):
            nodes = {
                f"{edge}{at}": HbmArray(controller_at(machine, edge, at), 0, (length,), "float16") for at in range(side)
            }
            lines.append(f"static const sh_buffer {edge}[] = {{{', '.join(map(_declared, nodes, nodes.values()))}}};")
            hbm |= nodes
    code = "\n".join([*lines, Path(__file__).with_name(f"{row['kernel']}.c").read_text()])
    return Experiment(machine, code, float(row["cycles"]), hbm=hbm)
