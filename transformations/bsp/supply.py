"""A description, applied to one kernel: which of its actions bring each operand's tiles, and in how many rounds."""

import functools
from dataclasses import dataclass, field

import numpy as np

from softhier.arch import Machine
from softhier.ir.affine import ceil_quotient
from softhier.ir.indices import STEP, Index, equal
from softhier.transformations.analysis.axes import BATCH, Groups, K, M, N, Role
from softhier.transformations.analysis.windows import Operand
from softhier.transformations.bsp.description import Description, Hold, Load, Multicast, Send
from softhier.transformations.bsp.schedule import Schedule
from softhier.transformations.subgraphs.kernels import Kernel

_MOST_K_TILES = 1024  # in one round, which bounds the checker's tables


def k_tiles_in_a_round(count: int | np.ndarray) -> int | np.ndarray:
    return ceil_quotient(count, ceil_quotient(count, _MOST_K_TILES))


@dataclass
class Supply:
    operand: Operand
    numbering: list[int]
    loads: list[Load] = field(default_factory=list)
    multicasts: list[Multicast] = field(default_factory=list)
    sends: list[Send] = field(default_factory=list)

    @property
    def slots(self) -> int:
        """For the tile in use, and those on their way."""
        return 1 + max((max(send.delay, send.depth or 0) for send in self.sends), default=0)


class KernelSchedule(Schedule):
    def __init__(self, description: Description, machine: Machine, kernel: Kernel, k_tiles: int | None = None) -> None:
        count = k_tiles or int(k_tiles_in_a_round(kernel.tile_counts(kernel.tile)[K]))
        super().__init__(description, machine, count)
        self.kernel = kernel
        batch, m, n, k = kernel.groups
        self.axes = Groups(batch + m + n, (), (), k) if description.flat else kernel.groups
        tile = self.indices(description.compute, 4 if kernel.groups.k else 3)
        self.compute: tuple[Index, ...] = (*tile, self.index(0))[:4]
        self.tiles, self.active = self.table(self.compute), self.holds(description.active)

    @functools.cached_property
    def spans(self) -> list[int]:
        """How many tiles of each group of axes one round covers."""
        return (self.tiles[self.active].max(axis=0, initial=0) + 1).tolist()

    @functools.cached_property
    def round_order(self) -> list[int]:
        """The groups of axes, from the outermost loop of rounds in. An accumulator outlasts the innermost."""
        name = self.description.stationary
        kept = self.axes.touched_by(self.kernel.find(name)[0].variables) if name else []
        return [*sorted((BATCH, M, N), key=lambda group: group not in kept), K]

    @functools.cached_property
    def supplies(self) -> list[Supply]:
        found: dict[int, Supply] = {}

        def of(name: str | Role) -> list[Supply]:
            return [
                found.setdefault(id(operand), Supply(operand, self._numbering(name, operand)))
                for operand in self.kernel.find(name)
            ]

        for action in self.description.distribution:
            for supply in of(action.operand):
                if isinstance(action, Multicast):
                    supply.multicasts += [action] if self.group_size(action) > 1 else []
                else:
                    supply.loads.append(
                        Load(action.operand, action.tile, equal(STEP, 0)) if isinstance(action, Hold) else action
                    )
        for send in self.sends:
            for supply in of(send.operand):
                supply.sends += [send] if (self.receivers(send) >= 0).any() else []
        return list(found.values())

    def _numbering(self, name: str | Role, operand: Operand) -> list[int]:
        """The groups of axes by which the description numbers the operand's tiles."""
        by_role = {Role.LEFT: [BATCH, M, K], Role.RIGHT: [BATCH, K, N], Role.ACCUMULATOR: [BATCH, M, N]}
        role = name if isinstance(name, Role) else self.kernel.role_of(operand)
        return by_role[role] if role else self.axes.touched_by(operand.variables)

    def stays(self, supply: Supply) -> bool:
        """Whether the first superstep's tile serves all."""
        actions: list[Load | Multicast] = [*supply.loads, *supply.multicasts]
        return not supply.sends and not any(self.holds(action.when)[1:].any() for action in actions)
