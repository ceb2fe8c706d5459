/* row_sums for softhier-4x4, M = 139, N = 151. Every cluster runs this program. */
#include "softhier.h"

/* return np.sum(x, axis=1) */
static void clear_fold(SH_STRIP)
{
    enum { fold };
    enum { v0, sh_registers };
    sh_vfill(SH_F32, v0, sh_real(0.0));
    sh_vstore(fold, v0);
}

/* return np.sum(x, axis=1) */
static void compute_return(SH_STRIP)
{
    enum { x_l1, fold };
    enum { v0, v1, sh_registers };
    sh_vload(v0, fold);
    sh_vload(v1, x_l1);
    sh_vbinary(SH_ADD, SH_F32, v0, v0, v1);
    sh_vstore(fold, v0);
}

/* return np.sum(x, axis=1) */
static void join_fold(SH_STRIP)
{
    enum { fold_8, fold_0 };
    enum { v0, v1, sh_registers };
    sh_vload(v0, fold_0);
    sh_vload(v1, fold_8);
    sh_vbinary(SH_ADD, SH_F32, v0, v0, v1);
    sh_vstore(fold_0, v0);
}

/* return np.sum(x, axis=1) */
static void join_fold_2(SH_STRIP)
{
    enum { fold, return_l1 };
    enum { v0, v1, sh_registers };
    sh_vload(v0, return_l1);
    sh_vload(v1, fold);
    sh_vbinary(SH_ADD, SH_F32, v0, v0, v1);
    sh_vstore(return_l1, v0);
}

/* x lies in blocks of 9x151 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_x(const sh_buffer *buffer, sh_int block_0, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 2720 * (block_0 / 4) + 1360 * (block_0 % 2) + index, stride, (block_0 / 2) % 2};
}

/* __return lies in blocks of 9 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_result(const sh_buffer *buffer, sh_int block_0, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 32 * (block_0 / 4) + 16 * (block_0 % 2) + index, stride, (block_0 / 2) % 2};
}

void sh_main(void)
{
    static const sh_buffer x = {"x", SH_F32, 10880, SH_SPREAD, 0};
    static const sh_buffer result = {"__return", SH_F32, 128, SH_SPREAD, 43520};
    static const sh_buffer return_l1 = {"return_l1", SH_F32, 9, SH_L1, 4096};
    static const sh_buffer x_l1 = {"x_l1", SH_F32, 1359, SH_L1, 5312};
    static const sh_buffer fold = {"fold", SH_F32, 288, SH_L1, 4160};
    const sh_int row = sh_row();
    const sh_int col = sh_col();

    const sh_int count = sh_min(9, 139 - 36 * row - 9 * col);
    sh_clear(sh_at(return_l1, 0), count);
    sh_copy(sh_tile(x_l1, 0, 151), in_x(&x, 4 * row + col, 0, 151), count, 151);
    sh_vector(clear_fold, &(sh_vector_job){
        .registers = 1, .widest = SH_F32,
        .planes = 1, .rows = count, .cols = 32,
        /* buffer, first element, strides of planes, rows and columns */
        .operands = {{&fold, 0, 0, 32, 1}},
    });
    sh_wait_dma();
    sh_wait_vector();
    sh_vector(compute_return, &(sh_vector_job){
        .registers = 2, .widest = SH_F32,
        .planes = 4, .rows = count, .cols = 32,
        /* buffer, first element, strides of planes, rows and columns */
        .operands = {{&x_l1, 0, 32, 151, 1}, {&fold, 0, 0, 32, 1}},
    });
    sh_wait_vector();
    sh_vector(compute_return, &(sh_vector_job){
        .registers = 2, .widest = SH_F32,
        .planes = 1, .rows = count, .cols = 23,
        /* buffer, first element, strides of planes, rows and columns */
        .operands = {{&x_l1, 128, 0, 151, 1}, {&fold, 0, 0, 32, 1}},
    });
    sh_wait_vector();
    sh_vector(join_fold, &(sh_vector_job){
        .registers = 2, .widest = SH_F32,
        .planes = 3, .rows = count, .cols = 8,
        /* buffer, first element, strides of planes, rows and columns */
        .operands = {{&fold, 8, 8, 32, 1}, {&fold, 0, 0, 32, 1}},
    });
    sh_wait_vector();
    sh_vector(join_fold_2, &(sh_vector_job){
        .registers = 2, .widest = SH_F32,
        .planes = 8, .rows = 1, .cols = count,
        /* buffer, first element, strides of planes, rows and columns */
        .operands = {{&fold, 0, 1, 0, 32}, {&return_l1, 0, 0, 0, 1}},
    });
    sh_wait_vector();
    sh_copy(in_result(&result, 4 * row + col, 0, 0), sh_at(return_l1, 0), 1, count);
    sh_wait_dma();
}
