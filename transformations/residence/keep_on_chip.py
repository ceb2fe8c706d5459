from dataclasses import replace

from dace.properties import Property

from softhier.errors import NotApplicableError
from softhier.ir.arrays import SLOT
from softhier.ir.blocks import Statement, free_variables
from softhier.ir.nests import used_variables
from softhier.ir.program import Program
from softhier.ir.rewriting import tidied
from softhier.ir.walking import Site, accesses, sites
from softhier.transformations.memory.allocate_l1 import footprint
from softhier.transformations.memory.lifetimes import lifetimes
from softhier.transformations.residence.stay import Stay
from softhier.transformations.step import Step


class KeepOnChip(Step):
    """Leaves an array spread over the clusters' L1 between the kernels or the iterations that use it.

    Before::

        dma: t[own block] = t_l1
        for s in range(4):
            dma: left_l1 = t[own rows, panel s]

    After::

        dma: t_home = t_l1
        for hop in range(3):  push what the cluster `hop` places on needs of t_home;  pop into t_home_2
        for s in range(4):
            dma: left_l1 = t_home_2[s]

    Where the two kernels have the same tiles, nothing is sent. An argument is fetched once before its loop, and
    stored in the last iteration. Arrays are taken by their estimated gain, while L1 keeps room for double buffering.
    """

    name = "keep-on-chip"
    looks_for = "an array that is faster if it stays in L1"
    always = Property(dtype=int, default=0, desc="1 to keep every array that can stay, even if HBM is faster")

    def transform(self, program: Program) -> int:
        stays = [stay for name, uses in _uses(program).items() if (stay := self._stay(program, name, uses))]
        count, limit = 0, max(program.machine.l1.bytes, _room_needed(program) if stays else 0)
        for name in [stay.name for stay in sorted(stays, key=lambda stay: -stay.gain / stay.bytes)]:
            trial = program.trial()
            stay = Stay(trial, name, _uses(trial)[name])
            trial.body = tidied(stay.applied(), {})
            if _room_needed(trial) <= limit and footprint(trial, lifetimes(trial)) <= program.machine.l1.bytes:
                program.adopt(trial)
                count += 1
            else:
                self.declined.append(stay.patterns[0].move.source.annotate(f"L1 has no room for {name}"))
        return count

    def _stay(self, program: Program, name: str, uses: list[Site]) -> Stay | None:
        """If the array is used more than once, and it is worth it."""
        moves = [site.leaf for site in uses if isinstance(site.leaf, Statement)]
        if all(move.target.data == name for move in moves) or (len(uses) == 1 and not _is_repeated(uses[0])):
            return None
        try:
            if program.arrays[name].stored_bytes > program.machine.l1.bytes * program.machine.mesh.clusters:
                raise NotApplicableError("it is larger than all of L1")
            if (stay := Stay(program, name, uses)).gain <= 0 and not self.always:
                raise NotApplicableError("it is estimated to come sooner from HBM")
        except NotApplicableError as reason:
            self.declined.append(moves[0].source.annotate(f"{name} does not stay: {reason}"))
            return None
        return stay


def _is_repeated(site: Site) -> bool:
    return isinstance(site.leaf, Statement) and any(
        loop.variable not in used_variables(site.leaf) for loop in site.binders
    )


def _uses(program: Program) -> dict[str, list[Site]]:
    found: dict[str, list[Site]] = {}
    for site in sites(program.body):
        for name in {access.data for access in accesses([site.leaf]) if not program.in_l1(access)}:
            found.setdefault(name, []).append(site)
    return dict(sorted(found.items()))


def _room_needed(program: Program) -> int:
    """With a second slot for each buffer that a loop fills or empties with other tiles in each turn."""
    arrays = dict(program.arrays)
    for site in sites(program.body):
        if isinstance(move := site.leaf, Statement) and move.unit in ("dma", "transposer") and move.reads:
            used = free_variables(index for access in move.accesses for index in access.index)
            is_moving = move.unit == "transposer" or any(loop.variable in used for loop in site.binders)
            for access in move.accesses if is_moving and site.binders else ():
                if program.in_l1(access) and len(access.index) == SLOT + 2:
                    buffer = program.buffer(access.data)
                    arrays[access.data] = buffer.with_slots(max(2, buffer.slots))
    return footprint(replace(program, arrays=arrays), lifetimes(program))
