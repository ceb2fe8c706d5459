"""An application folder in the form that SoftHier's own build takes."""

import functools
import hashlib
import json
import operator
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

import dace
import numpy as np

from softhier.arch.flex import attributes_of, print_attributes
from softhier.arguments import Arrays
from softhier.execution import Executable
from softhier.export import record
from softhier.export.addresses import controller_starts, parts_of
from softhier.export.faults import FAULTS
from softhier.export.limits import FLAGS_START, stream_count
from softhier.export.preload import write_preload
from softhier.sim.build import RUNTIME
from softhier.sim.image import Image

DUMP_BYTES = 65536  # for each call; no more than an L1 has
_BACK_END = RUNTIME / "gvsoc"
_KERNEL, _ARCHITECTURE, _PRELOAD = "kernel.c", "flex_cluster_arch.py", "preload.elf"
_HEADER = "include/softhier_export.h"


def _copies() -> dict[str, Path]:
    copies = {str(path.relative_to(_BACK_END)): path for path in _BACK_END.rglob("*") if path.is_file()}
    return copies | {"include/softhier.h": RUNTIME / "softhier.h"}


def application_names() -> list[str]:
    """Of all the files in an export."""
    kept = record.RECORD, record.ORIGINAL, record.TRANSFORMED, record.INPUTS
    return [_KERNEL, _ARCHITECTURE, _HEADER, _PRELOAD, *kept, *_copies()]


def application_files(
    original: dace.SDFG,
    sdfg: dace.SDFG,
    executable: Executable,
    inputs: Arrays,
    predicted_cycles: int,
    to_mend: Sequence[int],
) -> dict[str, Callable[[Path], object]]:
    """For each file's name, a function that writes it. The inputs' own file is left to the caller.

    `to_mend` is that of `faults_to_mend`.
    """
    architecture = print_attributes(attributes_of(executable.program.machine))
    digest = hashlib.sha256((executable.code + architecture).encode())
    for _, values in sorted((executable.constants | inputs).items()):
        digest.update(np.ascontiguousarray(values).tobytes())
    kept = record.Record(id=digest.hexdigest()[:12], predicted_cycles=predicted_cycles)
    texts = {
        _KERNEL: executable.code,
        _ARCHITECTURE: architecture,
        _HEADER: _header(executable, kept.id) + _self_test(to_mend),
        record.RECORD: kept.model_dump_json(indent=2) + "\n",
    }
    return {
        **{name: functools.partial(Path.write_text, data=text) for name, text in texts.items()},
        **{name: functools.partial(shutil.copyfile, path) for name, path in _copies().items()},
        _PRELOAD: functools.partial(_write_inputs, executable, inputs),
        record.ORIGINAL: lambda path: original.save(str(path), compress=True),
        record.TRANSFORMED: lambda path: sdfg.save(str(path), compress=True),
    }


def dumped_parts(executable: Executable) -> list[tuple[int, int, int]]:
    return parts_of(executable.arrays[name] for name in executable.homes(executable.written_outputs))


def _write_inputs(executable: Executable, inputs: Arrays, path: Path) -> None:
    machine = executable.program.machine
    image, starts = Image(len(machine.controllers), executable.arrays.values()), controller_starts(machine)
    image.create()
    inputs = executable.placed(inputs)
    for name, values in inputs.items():
        image.write(executable.arrays[name], values)
    base = attributes_of(machine)["hbm_start_base"]
    assert isinstance(base, int)
    parts = parts_of(executable.arrays[name] for name in inputs)
    write_preload(path, [(base + starts[at] + offset, image.part(at, offset, size)) for at, offset, size in parts])


def _header(executable: Executable, identity: str) -> str:
    machine = executable.program.machine
    starts, attributes = controller_starts(machine), attributes_of(machine)
    outputs = "".join(f"{{{starts[at] + offset:#x}, {size}}}, " for at, offset, size in dumped_parts(executable))
    checked = [name for name in attributes if name.startswith(("num_", "hbm_node_a", "cluster_tcdm_size"))]
    return f"""/* What the back end needs to know of this program and its machine. */
#define SH_EXPORT_ID "{identity}"
#define SH_STREAM_COUNT {stream_count(executable.program)}
#define SH_FLAGS_START {FLAGS_START}
#define SH_DUMP_BYTES {min(DUMP_BYTES, machine.l1.bytes // 64 * 64)}
#define SH_OUTPUTS {outputs}
#define SH_CONTROLLER_START(c) ({_start_formula(executable, starts)})

#if {" || ".join(f"ARCH_{name.upper()} != {attributes[name]}" for name in checked)}
#error "SoftHier is configured for another machine: use this folder's flex_cluster_arch.py"
#endif
"""


def _self_test(to_mend: Sequence[int]) -> str:
    """What softhier_self_test.h works from."""
    if not any(to_mend):
        return ""
    probes = "".join(
        f"{{{1 << at}, {np.dtype(fault.dtype).itemsize}, {', '.join(map(hex, probe))}}}, "
        for at, fault in enumerate(FAULTS)
        for probe in fault.probes
    )
    needed = functools.reduce(operator.or_, to_mend)
    messages = (json.dumps(f"{fault}\n" if needed >> at & 1 else "") for at, fault in enumerate(FAULTS))
    return f"""
#define SH_PROBES {probes}
#define SH_TO_MEND {", ".join(map(str, to_mend))}
#define SH_FAULTS {", ".join(messages)}
"""


def _start_formula(executable: Executable, starts: list[int]) -> str:
    """An edge's controllers lie evenly apart. A table would be slower to read."""
    controllers, text = executable.program.machine.controllers, ""
    for edge in dict.fromkeys(controller.edge for controller in controllers):
        first, *others = (at for at, controller in enumerate(controllers) if controller.edge == edge)
        start = f"{starts[first]:#x}ull" + (
            f" + (uint64_t)((c) - {first}) * {starts[others[0]] - starts[first]:#x}" if others else ""
        )
        text = f"(c) >= {first} ? {start} : {text}" if text else start
    return text
