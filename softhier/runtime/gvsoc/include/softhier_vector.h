/* Vector jobs on the Spatz units. All of a job's values have one type, since the units cannot convert. */
#ifndef SOFTHIER_VECTOR_H
#define SOFTHIER_VECTOR_H

struct sh_gv_strip {
    const sh_vector_job *job;
    sh_int plane, row, col, length;
};

/* As many registers act as one as the job leaves room for. */
#define SH_GV_GROUP(registers) ((registers) <= 4 ? 8 : (registers) <= 8 ? 4 : (registers) <= 16 ? 2 : 1)
#define SH_GV_REGISTER(number) "i"((number) * SH_GV_GROUP(sh_registers))

SH_INLINE sh_place sh_gv_place(SH_STRIP, int number)
{
    const sh_operand *operand = &sh_gv_here->job->operands[number];
    sh_int index = operand->index + sh_gv_here->plane * operand->plane_stride + sh_gv_here->row * operand->row_stride;
    return sh_tile(*operand->buffer, index + sh_gv_here->col * operand->col_stride, operand->col_stride);
}

#define SH_GV_ACCESS(dense, strided, reg, place, is_dense) \
    do { \
        uint32_t sh_size = sh_gv_bytes((place).buffer->type), sh_start = sh_gv_offset(place); \
        if (sh_size == 1) \
            SH_GV_SIZED(dense "8.v", strided "8.v", reg, place, is_dense); \
        else if (sh_size == 2) \
            SH_GV_SIZED(dense "16.v", strided "16.v", reg, place, is_dense); \
        else \
            SH_GV_SIZED(dense "32.v", strided "32.v", reg, place, is_dense); \
    } while (0)
#define SH_GV_SIZED(dense, strided, reg, place, is_dense) \
    do { \
        if ((place).stride == 1 && (is_dense)) \
            __asm__ volatile(dense " v%0, (%1)" ::SH_GV_REGISTER(reg), "r"(sh_start)); \
        else \
            __asm__ volatile(strided " v%0, (%1), %2" ::SH_GV_REGISTER(reg), "r"(sh_start), "r"((place).stride * sh_size)); \
    } while (0)

/* The compiler does not see the vector stores, so it must take each read for one of a new place. With a fence it would
 * keep the whole job in memory. */
SH_INLINE sh_value sh_gv_first(sh_place place)
{
    __asm__ volatile("" : "+r"(place.index));
    return sh_load(place);
}

#define sh_vfirst(operand) sh_gv_first(sh_gv_place(sh_gv_here, operand))
#define sh_vload(to, operand) SH_GV_ACCESS("vle", "vlse", to, sh_gv_place(sh_gv_here, operand), 1)
/* A dense store writes whole words, and so past the end of a strip that does not fill its last. */
#define SH_GV_STORE(operand, from) \
    SH_GV_ACCESS("vse", "vsse", from, sh_gv_place(sh_gv_here, operand), \
                 sh_size == 4 || (sh_start | sh_gv_here->length * sh_size) % 4 == 0)

/* The core runs ahead of a store, until the next access has to wait for it: here, the same store again. That matters
 * for a running total, which the core itself reads in the next plane. */
#define sh_vstore(operand, from) \
    do { \
        SH_GV_STORE(operand, from); \
        if (!sh_gv_here->job->operands[operand].col_stride) \
            SH_GV_STORE(operand, from); \
    } while (0)

#define SH_GV_IS_REAL(type) ((type) >= SH_F16)
#define SH_GV_IS_UNSIGNED(type) ((type) == SH_U8 || (type) == SH_U16 || (type) == SH_U32)
#define SH_GV_EMIT(name, form, to, a, last) \
    __asm__ volatile(name form "%2" ::SH_GV_REGISTER(to), SH_GV_REGISTER(a), last)
#define SH_GV_OF_REGISTERS ".vv v%0, v%1, v"
#define SH_GV_WITH_VECTOR(name, type, to, a, b) SH_GV_EMIT(name, SH_GV_OF_REGISTERS, to, a, SH_GV_REGISTER(b))
#define SH_GV_WITH_INTEGER(name, type, to, a, bits) SH_GV_EMIT(name, ".vx v%0, v%1, ", to, a, "r"(bits))

/* A vector instruction does not wait for its floating-point operand, so the core has to. */
#define SH_GV_WITH_MOVED(move, name, to, a, bits) \
    __asm__ volatile(move " ft0, %2\n fmv.x.w t0, ft0\n mv t0, t0\n" name ".vf v%0, v%1, ft0" \
                     ::SH_GV_REGISTER(to), SH_GV_REGISTER(a), "r"(bits) : "ft0", "t0")
#define SH_GV_WITH_REAL(name, type, to, a, bits) \
    if ((type) == SH_F16) \
        SH_GV_WITH_MOVED("fmv.h.x", name, to, a, bits); \
    else \
        SH_GV_WITH_MOVED("fmv.w.x", name, to, a, bits)

#define SH_GV_OPERATE(with_real, with_integer, op, type, ...) \
    do { \
        if (SH_GV_IS_REAL(type)) \
            switch (op) { \
            case SH_ADD: with_real("vfadd", type, __VA_ARGS__); break; \
            case SH_SUB: with_real("vfsub", type, __VA_ARGS__); break; \
            case SH_MUL: with_real("vfmul", type, __VA_ARGS__); break; \
            case SH_DIV: with_real("vfdiv", type, __VA_ARGS__); break; \
            case SH_MIN: with_real("vfmin", type, __VA_ARGS__); break; \
            default: with_real("vfmax", type, __VA_ARGS__); \
            } \
        else \
            switch ((op) + 64 * (SH_GV_IS_UNSIGNED(type) && ((op) == SH_MIN || (op) == SH_MAX))) { \
            case SH_ADD: with_integer("vadd", type, __VA_ARGS__); break; \
            case SH_SUB: with_integer("vsub", type, __VA_ARGS__); break; \
            case SH_MUL: with_integer("vmul", type, __VA_ARGS__); break; \
            case SH_MIN: with_integer("vmin", type, __VA_ARGS__); break; \
            case SH_MAX: with_integer("vmax", type, __VA_ARGS__); break; \
            case SH_MIN + 64: with_integer("vminu", type, __VA_ARGS__); break; \
            case SH_MAX + 64: with_integer("vmaxu", type, __VA_ARGS__); break; \
            case SH_AND: with_integer("vand", type, __VA_ARGS__); break; \
            case SH_OR: with_integer("vor", type, __VA_ARGS__); break; \
            default: with_integer("vxor", type, __VA_ARGS__); \
            } \
    } while (0)

#define sh_vbinary(...) SH_GV_OPERATE(SH_GV_WITH_VECTOR, SH_GV_WITH_VECTOR, __VA_ARGS__)
#define sh_vscalar(op, type, to, a, value) \
    SH_GV_OPERATE(SH_GV_WITH_REAL, SH_GV_WITH_INTEGER, op, type, to, a, sh_gv_bits(type, value))
#define sh_vfill(type, to, value) __asm__ volatile("vmv.v.x v%0, %1" ::SH_GV_REGISTER(to), "r"(sh_gv_bits(type, value)))

/* The exponential is SoftHier's own instruction, which the assembler does not know. */
#define sh_vunary(op, type, to, a) \
    do { \
        if ((op) == SH_EXP) \
            __asm__ volatile(".word 0x32001057 | %0 << 7 | %1 << 15" ::SH_GV_REGISTER(to), SH_GV_REGISTER(a)); \
        else if ((op) == SH_ABS) \
            SH_GV_EMIT("vfsgnjx", SH_GV_OF_REGISTERS, to, a, SH_GV_REGISTER(a)); \
        else if (SH_GV_IS_REAL(type)) \
            SH_GV_EMIT("vfsgnjn", SH_GV_OF_REGISTERS, to, a, SH_GV_REGISTER(a)); \
        else \
            SH_GV_EMIT("vrsub", ".vx v%0, v%1, ", to, a, "r"((op) == SH_NEG ? 0 : -1)); \
    } while (0)

#if SH_ON_CONTROL_CORE || !ARCH_SPATZ_ATTACED_CORES
#define sh_vector(...) sh_gv_meet_cores()
#define sh_wait_vector() sh_gv_meet_cores()
#else

/* Gives the strip's length. */
SH_INLINE sh_int sh_gv_begin_strip(sh_int wanted, uint32_t size, int group)
{
    sh_int length;
#define SH_GV_SET(bits, registers) \
    if (8 * size == bits && group == registers) \
        __asm__ volatile("vsetvli %0, %1, e" #bits ", m" #registers ", ta, ma" : "=r"(length) : "r"(wanted));
#define SH_GV_SET_ANY(bits) SH_GV_SET(bits, 1) SH_GV_SET(bits, 2) SH_GV_SET(bits, 4) SH_GV_SET(bits, 8)
    SH_GV_SET_ANY(8) SH_GV_SET_ANY(16) SH_GV_SET_ANY(32)
    return length;
}

/* Which of the vector units this core has, or -1. */
SH_INLINE int sh_gv_unit(void)
{
    uint32_t core;
    __asm__("csrr %0, mhartid" : "=r"(core));
    const int cores[] = ARCH_SPATZ_ATTACED_CORE_LIST;
    int unit = -1;
#pragma GCC unroll 64
    for (int at = 0; at < ARCH_SPATZ_ATTACED_CORES; at++)
        unit = core == (uint32_t)cores[at] ? at : unit;
    return unit;
}

SH_INLINE void sh_gv_vector(void (*function)(SH_STRIP), const sh_vector_job *job)
{
    /* Rows that follow one another in every operand are one long row. */
    int is_joined = 1;
#pragma GCC unroll 32
    for (int at = 0; at < SH_VECTOR_OPERANDS; at++)
        is_joined &= job->operands[at].row_stride == job->cols * job->operands[at].col_stride;
    uint32_t elements = job->rows * job->cols, cols = is_joined ? elements : (uint32_t)job->cols, size = sh_gv_bytes(job->widest);
    uint32_t share = (elements + ARCH_SPATZ_ATTACED_CORES - 1) / ARCH_SPATZ_ATTACED_CORES;
    share = (share * size + 3) / 4 * 4 / size; /* whole words */
    int unit = sh_gv_unit();
    uint32_t first = unit * share, count = unit < 0 || first >= elements ? 0 : sh_min(share, elements - first);
    uint32_t first_row = count ? first / cols : 0;
    sh_gv_meet_cores();
    if (!count)
        return;
    for (sh_int plane = 0; plane < job->planes; plane++) {
        struct sh_gv_strip strip = {job, plane, first_row, first - first_row * cols, 0};
        for (sh_int left = count; left; left -= strip.length) {
            strip.length = sh_gv_begin_strip(sh_min(left, cols - strip.col), size, SH_GV_GROUP(job->registers));
            function(&strip);
            if ((strip.col += strip.length) == (sh_int)cols) {
                strip.col = 0;
                strip.row++;
            }
        }
    }
    /* The core runs ahead of its unit, until another access has to wait for the last store. */
    sh_gv_begin_strip(1, 4, 1);
    __asm__ volatile("vle32.v v0, (%0)" ::"r"(SH_FLAGS_START) : "memory");
}

#define sh_vector(...) sh_gv_vector(__VA_ARGS__)
#define sh_wait_vector() sh_gv_meet_cores()
#endif

#endif
