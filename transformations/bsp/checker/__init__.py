"""Proves, for the concrete mesh, that a description computes what the subgraph does, or gives a counter-example."""

from softhier.transformations.bsp.checker.chains import check_chain
from softhier.transformations.bsp.checker.common import check_machine
from softhier.transformations.bsp.checker.kernels import check_kernel
from softhier.transformations.bsp.checker.stencils import check_stencil

__all__ = ["check_chain", "check_kernel", "check_machine", "check_stencil"]
