from dace.properties import ListProperty, Property

from softhier.errors import ArgumentError, suggestion
from softhier.ir.program import Program
from softhier.ir.target import KernelMapping
from softhier.transformations.step import KernelStep
from softhier.transformations.subgraphs.chain import Chains
from softhier.transformations.subgraphs.kernels import Subgraph, part_name, replace_subgraphs
from softhier.transformations.subgraphs.local import canonicalize_at


class Pin(KernelStep):
    """Marks one kernel with the mapping that Tile and Bsp must give it. They choose what it leaves open.

    With `Pin(kernel="compute_C", dataflow="summa", grid=[1, 1, 2, 8], tile=[64, 64, 32])`, they make::

        compute_C  summa on 2x8 clusters, tile 64x64x32

    Fused kernels and a stencil go by their first kernel's name in the report. Apply it after Fuse.
    """

    name = "pin"
    kernel = Property(dtype=str, default="", desc="A kernel's name, as in the report; the matched one if absent")
    dataflow = Property(dtype=str, default="", desc="A name, path.py:NAME, or rows for a fused chain")
    grid = ListProperty(element_type=int, default=[], desc="The grid of one of the dataflow's descriptions")
    variant = Property(dtype=int, default=0, desc="Which of its descriptions with that grid, from 1; the fastest if 0")
    stationary = Property(dtype=str, default="", desc="left or right: the factor whose tiles the outer loop takes")
    tile = ListProperty(element_type=int, default=[], desc="A size for each axis; of a chain, its rows and columns")
    time_depth = Property(dtype=int, default=0, desc="A stencil's iterations for each visit to HBM")

    def transform(self, program: Program) -> int:
        if min((*self.grid, *self.tile), default=1) < 1 or min(self.variant, self.time_depth) < 0:
            raise ArgumentError(f"the numbers of {self.name} must be positive")
        if self.stationary not in ("", "left", "right"):
            raise ArgumentError(f"the stationary factor is left or right, not {self.stationary}")
        if (self.grid or self.variant or self.stationary) and not self.dataflow:
            raise ArgumentError(f"{self.name} needs a dataflow for a grid, a variant or a stationary factor")
        canonicalize_at(program, self.anchor)
        names: list[str] = []

        def note(subgraph: Subgraph | Chains) -> None:
            if self.is_selected(*subgraph.statements):
                names.append(part_name(subgraph))

        replace_subgraphs(program.trial(), note)
        name = self.kernel or (names[0] if self.anchor and names else "")
        if name not in names:
            raise ArgumentError(f"no kernel {self.kernel!r} is left to map; {suggestion(self.kernel, set(names))}")
        program.target.kernel(name).pin = KernelMapping(
            **{key: getattr(self, key) for key in KernelMapping.model_fields}
        )
        return 1
