from collections.abc import Mapping

import dace

from softhier.arguments import Arrays, Signature
from softhier.cpu import CpuProgram
from softhier.errors import ArgumentError, MismatchError
from softhier.execution.executable import Executable, why_not_executable
from softhier.kernel.compiling import Kernel, machine_for
from softhier.kernel.narrowing import reference_for
from softhier.kernel.parsing import Program, defaults_of, original_of, sdfg_of
from softhier.sim import Settings
from softhier.verification import Comparison


def verify(original: Program, transformed: dace.SDFG | Kernel, /, **arguments: object) -> float:
    """Runs both on the same inputs, and raises MismatchError, an AssertionError, if any element differs too much.

    A finished SDFG runs on the simulator, and one of an earlier stage on the CPU. Arrays that are not given are
    seeded random values; those that are given stay as they are. Returns the largest absolute error.
    Operands that the step Narrow has lowered are rounded in the original's run too.
    """
    settings = None
    if isinstance(transformed, Kernel):
        transformed, settings = transformed.sdfg_for(arguments), transformed.settings
    if not isinstance(transformed, dace.SDFG):
        raise ArgumentError(f"expected the transformed SDFG or a kernel, not {type(transformed).__name__}")
    reference = sdfg_of(original, arguments)
    arguments = defaults_of(original) | arguments
    signature = Signature(reference)
    bound = Signature(transformed).bound_sizes
    sizes = signature.sizes(arguments, {name: value for name, value in bound.items() if name in signature.open_sizes})
    signature.check_closed(sizes)
    signature.index_ranges = Signature(transformed).index_ranges
    inputs = signature.made_up(arguments, sizes)
    if lacking := Signature(transformed).complete(inputs, sizes).keys() ^ inputs.keys():
        raise MismatchError(f"only one of the two programs has the argument {min(lacking)}")

    reference = original_of(original, reference, machine_for(transformed, None), sizes)
    comparison = compared(reference, transformed, sizes, inputs, settings)
    if comparison.mismatch:
        raise MismatchError(comparison.mismatch)
    return comparison.max_error


def compared(
    original: dace.SDFG, transformed: dace.SDFG, sizes: Mapping[str, int], inputs: Arrays, settings: Settings | None
) -> Comparison:
    if why_not_executable(transformed):
        outputs = CpuProgram(transformed, sizes)(inputs)
    else:
        outputs, _ = Executable(transformed).run(inputs, settings)
    return reference_for(original, transformed, sizes).compare(inputs, outputs)
