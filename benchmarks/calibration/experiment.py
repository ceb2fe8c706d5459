"""One row as a program, and how far its simulated time is from the measured one."""

import functools
import re
from dataclasses import dataclass, field

from softhier import Machine, load_machine
from softhier.arch.components import Control
from softhier.sim import HbmArray, simulate

Row = dict[str, str]
FORGIVEN_CYCLES, FORGIVEN_WITH_HBM_READS = 10, 130
HBM_BYTES = 8 << 20  # in each controller's buffer, unless an experiment asks for more
# The measured programs call the SDK directly with their arguments ready, so they have neither the waits nor the
# instructions that our back end adds. They only time a reduction, and do not look at its result.
_UNGUARDED: dict[str, object] = {"dma.mixes_routes": True, "dma.outstanding_bursts": 2**30, "noc.reduction": True}
_UNGUARDED |= {f"control.{key}": 0 for key in Control.model_fields}


class LeftOutError(Exception):
    """The row measures something that softhier.h does not have."""


@functools.cache
def machine_of(config: str) -> Machine:
    """A preset, or a larger mesh such as softhier-noc512-8x8, which has a channel at each west and south node."""
    changes = dict(_UNGUARDED)
    if found := re.fullmatch(r"(.*-noc\d+)-(\d+)x(\d+)", config):
        x, y = int(found[2]), int(found[3])
        changes |= {"mesh.x": x, "mesh.y": y, "hbm.channels": {"west": y, "south": x}}
    return load_machine(found[1] if found else config, changes)


def controller_at(machine: Machine, edge: str, node: int) -> int:
    return next(at for at, found in enumerate(machine.controllers) if found.edge == edge and node in found.nodes)


@dataclass(frozen=True)
class Experiment:
    machine: Machine
    code: str
    measured: float
    forgiven: int = 0
    repetitions: int = 1  # within the timed part
    hbm: dict[str, HbmArray] = field(default_factory=dict)

    def simulated(self) -> float:
        return simulate(self.code, self.machine, self.hbm, None).timer_cycles / self.repetitions

    def error(self, simulated: float) -> float:
        return max(0, abs(simulated - self.measured) - self.forgiven) / self.measured


def program(timed: str, setup: str = "", declarations: str = "", when: str = "1", untimed: str = "") -> str:
    """All clusters run `setup` and meet in a barrier; then those for which `when` holds run the timed part."""
    return f"""#include "softhier_raw.h"
#define AT(x, y) (sh_col() == (x) && sh_row() == (y))
{declarations}
void sh_main(void)
{{
    {setup}
    sh_wait_dma();
    sh_barrier();
    if ({when}) {{
        sh_start_timer();
        {timed}
        sh_stop_timer();
        {untimed}
    }}
}}
"""


def l1_buffers(machine: Machine, element: str, size: int, **lengths: int) -> tuple[str, str]:
    """Declarations of buffers that follow one another in L1, and the code that clears them."""
    declarations, clears, offset = [], [], machine.l1.reserved_bytes
    for name, length in lengths.items():
        declarations.append(f'const sh_buffer {name} = {{"{name}", {element}, {length}, SH_L1, {offset}}};')
        clears.append(f"sh_clear(sh_at({name}, 0), {length});")
        offset += length * size
    return "\n".join(declarations), " ".join(clears)


def with_all_of_l1(machine: Machine, **changes: object) -> Machine:
    """The measured programs did not keep the start of L1 free."""
    return load_machine(machine, {"l1.reserved_bytes": 0} | {key.replace("__", "."): v for key, v in changes.items()})
