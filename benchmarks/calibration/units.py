"""The rows about the matrix unit, the vector units and the scalar core."""

from softhier.sim import HbmArray

from calibration.experiment import (
    FORGIVEN_CYCLES,
    Experiment,
    Row,
    l1_buffers,
    machine_of,
    program,
    with_all_of_l1,
)

# fp8 is timed as every 8-bit format is.
_TYPES = {
    "fp8": ("SH_U8", 1),
    "int8": ("SH_I8", 1),
    "uint8": ("SH_U8", 1),
    "fp16": ("SH_F16", 2),
    "int16": ("SH_I16", 2),
    "uint16": ("SH_U16", 2),
    "int32": ("SH_I32", 4),
    "fp32": ("SH_F32", 4),
    "fp64": ("SH_F64", 8),
}


def _product(row: Row, dtype: str, **more: int) -> tuple[str, str, str]:
    m, k, n = (int(row[key]) for key in ("m_rows", "n_shared", "k_cols"))
    buffers, clears = l1_buffers(
        with_all_of_l1(machine_of(row["config"])), *_TYPES[dtype], a=m * k, b=k * n, c=m * n, **more
    )
    return buffers, clears, f"sh_matmul(sh_at(c, 0), sh_at(a, 0), sh_at(b, 0), {m}, {n}, {k});"


def redmule(row: Row) -> Experiment:
    buffers, clears, start = _product(row, row["format"])
    code = program(f"{start} sh_wait_mmu();", clears, buffers, "AT(0, 0)")
    return Experiment(with_all_of_l1(machine_of(row["config"])), code, float(row["cycles"]), FORGIVEN_CYCLES)


def overlap(row: Row) -> Experiment:
    """The matrix unit's time while the DMA uses the same L1."""
    count = max(1, int(row["dma_bytes"]) // 2)
    buffers, clears, start = _product(row, "fp16", source=count, target=count)
    ends = f"sh_at(target, 0), sh_at(source, 0), 1, {count}"
    transfer = {
        "none": "",
        "remote_read": f"sh_get(0, 1, {ends});",
        "remote_write": f"sh_put(0, 1, {ends});",
        "local_l1_to_l1": f"sh_copy({ends});",
        "hbm_read": f"sh_copy(sh_at(target, 0), sh_at(far, 0), 1, {count});",
    }[row["dma_pattern"]]
    buffers += f'\nconst sh_buffer far = {{"far", SH_F16, {count}, SH_HBM(0), 0}};'
    code = program(f"{start} {transfer} sh_wait_mmu();", clears, buffers, "AT(0, 0)", "sh_wait_dma();")
    hbm = {"far": HbmArray(0, 0, (count,), "float16")}
    return Experiment(
        with_all_of_l1(machine_of(row["config"])), code, float(row["redmule_cycles"]), FORGIVEN_CYCLES, hbm=hbm
    )


_TWO_LOADS = "sh_vload(0, 0); sh_vload(1, 1);"
_STRIPS = {
    "empty": "",
    "copy": "sh_vload(0, 0); sh_vstore(2, 0);",
    **{
        op: f"{_TWO_LOADS} sh_vbinary(SH_{op.upper()}, TYPE, 0, 0, 1); sh_vstore(2, 0);" for op in ("add", "mul", "div")
    },
    "fma": f"{_TWO_LOADS} sh_vload(2, 2); sh_vfma(TYPE, 2, 0, 1); sh_vstore(2, 2);",
    "exp": "sh_vload(0, 0); sh_vunary(SH_EXP, TYPE, 0, 0); sh_vstore(2, 0);",
    "add_chain4": f"{_TWO_LOADS} {'sh_vbinary(SH_ADD, TYPE, 0, 0, 1);' * 4} sh_vstore(2, 0);",
    "reduce_sum": "sh_vload(0, 0); sh_vset_first(TYPE, 1, sh_real(0)); sh_vreduce(SH_ADD, TYPE, 1, 0, 1);",
    "reduce_max": "sh_vload(0, 0); sh_vset_first(TYPE, 1, sh_real(0)); sh_vreduce(SH_FMAX, TYPE, 1, 0, 1);",
}


def vector(row: Row) -> Experiment:
    units = int(row["active_vector_cores"])
    machine, count = (
        with_all_of_l1(machine_of(row["config"]), vector__units=units),
        int(row["elements_per_core"]) * units,
    )
    element, size = _TYPES[row["dtype"]]
    machine = with_all_of_l1(machine, l1__bytes=max(machine.l1.bytes, 3 * count * size))
    buffers, clears = l1_buffers(machine, element, size, a=count, b=count, c=count)
    strip = f"#define TYPE {element}\nstatic void strip(void) {{ {_STRIPS[row['op']]} }}"
    operands = ", ".join(f"{{&{name}, 0, 0, 0, 1}}" for name in "abc")
    job = f"sh_vector(strip, &(sh_vector_job){{3, TYPE, 1, 1, {count}, {{{operands}}}}}); sh_wait_vector();"
    return Experiment(
        machine, program(job, clears, f"{buffers}\n{strip}", "AT(0, 0)"), float(row["cycles"]), FORGIVEN_CYCLES
    )


_LOOP_BODIES = {
    "copy": "sh_store(sh_at(c, i), A(i));",
    **{op: f"sh_store(sh_at(c, i), OP({op.upper()}, A(i), B(i)));" for op in ("add", "mul", "div")},
    "axpy": "sh_store(sh_at(c, i), OP(ADD, OP(MUL, kept, A(i)), B(i)));",
    "dot": "kept = OP(ADD, kept, OP(MUL, A(i), B(i)));",
    # An optimizing compiler keeps two of the three neighbours in registers.
    "stencil3": "sh_value next = A(i + 2); sh_store(sh_at(c, i), OP(MUL, kept, OP(ADD, OP(ADD, before, here), next)));"
    "before = here, here = next;",
    "expf_libc": "sh_store(sh_at(c, i), sh_unary(SH_EXP, TYPE, A(i)));",
}


def scalar(row: Row) -> Experiment:
    machine, count = machine_of(row["config"]), int(row["elements"])
    element, size = _TYPES[row["dtype"]]
    buffers, clears = l1_buffers(machine, element, size, a=count + 2, b=count, c=count)
    macros = f"""#define TYPE {element}
#define A(i) sh_load(sh_at(a, i))
#define B(i) sh_load(sh_at(b, i))
#define OP(op, x, y) sh_binary(SH_##op, TYPE, x, y)
sh_value kept, before, here;"""
    loop = f"for (int i = 0; i < {count}; i++) {{ {_LOOP_BODIES[row['op']]} }}"
    return Experiment(machine, program(loop, clears, f"{buffers}\n{macros}", "AT(0, 0)"), float(row["cycles"]))
