from softhier.errors import CapacityError
from softhier.ir.program import Program
from softhier.transformations.analysis.footprint import buffer_places, overflow
from softhier.transformations.analysis.lifetimes import lifetimes
from softhier.transformations.step import Step


class AllocateL1(Step):
    """Gives each buffer an offset in its memory. Buffers that are never live together share bytes.

    Before, and after with 4096 bytes reserved for the runtime::

        first kernel:   x_l1, t_l1              x_l1 at 4096, t_l1 at 12288
        second kernel:  t_l1_2, y_l1            t_l1_2 at 4096, y_l1 at 12288
    """

    name = "allocate-l1"
    looks_for = "a buffer"
    suits_tile_tasks = True

    def transform(self, program: Program) -> int:
        lives, offsets = lifetimes(program), dict[str, int]()
        for memory, scratchpad in program.machine.scratchpads.items():
            places = buffer_places(program, lives, memory)
            if any(end > scratchpad.bytes for _, end in places.values()):
                first, last = lives[max(places, key=lambda name: places[name][1])]
                together = [
                    name for name in lives if name in places and lives[name][0] <= last and first <= lives[name][1]
                ]
                sizes = {name: program.arrays[name].stored_bytes for name in together}
                raise CapacityError(f"{overflow(program.machine, sizes, memory)}: choose smaller tiles")
            offsets |= {name: start for name, (start, _) in places.items()}
        for name, offset in offsets.items():
            program.update_array(name, offset=offset)
        return len(offsets)
