/* softmax for softhier-4x4, M = 200, N = 300. Every cluster runs this program. */
#include "softhier.h"

/* weights = np.exp(x - np.max(x, axis=1)[:, None]) */
static void fill_max_x(SH_STRIP)
{
    enum { max_x_l1 };
    enum { v0, sh_registers };
    sh_vfill(SH_F32, v0, sh_real(-SH_INFINITY));
    sh_vstore(max_x_l1, v0);
}

/* weights = np.exp(x - np.max(x, axis=1)[:, None]) */
static void clear_fold(SH_STRIP)
{
    enum { fold };
    enum { v0, sh_registers };
    sh_vfill(SH_F32, v0, sh_real(-SH_INFINITY));
    sh_vstore(fold, v0);
}

/* weights = np.exp(x - np.max(x, axis=1)[:, None]) */
static void compute_max_x(SH_STRIP)
{
    enum { x_l1, fold };
    enum { v0, v1, sh_registers };
    sh_vload(v0, fold);
    sh_vload(v1, x_l1);
    sh_vbinary(SH_MAX, SH_F32, v0, v0, v1);
    sh_vstore(fold, v0);
}

/* weights = np.exp(x - np.max(x, axis=1)[:, None]) */
static void join_fold(SH_STRIP)
{
    enum { fold_8, fold_0 };
    enum { v0, v1, sh_registers };
    sh_vload(v0, fold_0);
    sh_vload(v1, fold_8);
    sh_vbinary(SH_MAX, SH_F32, v0, v0, v1);
    sh_vstore(fold_0, v0);
}

/* weights = np.exp(x - np.max(x, axis=1)[:, None]) */
static void join_fold_2(SH_STRIP)
{
    enum { fold, max_x_l1 };
    enum { v0, v1, sh_registers };
    sh_vload(v0, max_x_l1);
    sh_vload(v1, fold);
    sh_vbinary(SH_MAX, SH_F32, v0, v0, v1);
    sh_vstore(max_x_l1, v0);
}

/* weights = np.exp(x - np.max(x, axis=1)[:, None]) */
static void compute_weights(SH_STRIP)
{
    enum { x_l1, max_x_l1 };
    enum { v0, sh_registers };
    sh_vload(v0, x_l1);
    sh_vscalar(SH_SUB, SH_F32, v0, v0, sh_vfirst(max_x_l1));
    sh_vunary(SH_EXP, SH_F32, v0, v0);
    sh_vstore(x_l1, v0);
}

/* return weights / np.sum(weights, axis=1)[:, None] */
static void clear_fold_2(SH_STRIP)
{
    enum { fold_2 };
    enum { v0, sh_registers };
    sh_vfill(SH_F32, v0, sh_real(0.0));
    sh_vstore(fold_2, v0);
}

/* return weights / np.sum(weights, axis=1)[:, None] */
static void compute_sum_weights(SH_STRIP)
{
    enum { x_l1, fold_2 };
    enum { v0, v1, sh_registers };
    sh_vload(v0, fold_2);
    sh_vload(v1, x_l1);
    sh_vbinary(SH_ADD, SH_F32, v0, v0, v1);
    sh_vstore(fold_2, v0);
}

/* return weights / np.sum(weights, axis=1)[:, None] */
static void join_fold_2_2(SH_STRIP)
{
    enum { fold_2_8, fold_2_0 };
    enum { v0, v1, sh_registers };
    sh_vload(v0, fold_2_0);
    sh_vload(v1, fold_2_8);
    sh_vbinary(SH_ADD, SH_F32, v0, v0, v1);
    sh_vstore(fold_2_0, v0);
}

/* return weights / np.sum(weights, axis=1)[:, None] */
static void join_fold_2_3(SH_STRIP)
{
    enum { fold_2, sum_weights_l1 };
    enum { v0, v1, sh_registers };
    sh_vload(v0, sum_weights_l1);
    sh_vload(v1, fold_2);
    sh_vbinary(SH_ADD, SH_F32, v0, v0, v1);
    sh_vstore(sum_weights_l1, v0);
}

/* return weights / np.sum(weights, axis=1)[:, None] */
static void compute_return(SH_STRIP)
{
    enum { x_l1, sum_weights_l1 };
    enum { v0, sh_registers };
    sh_vload(v0, x_l1);
    sh_vscalar(SH_DIV, SH_F32, v0, v0, sh_vfirst(sum_weights_l1));
    sh_vstore(x_l1, v0);
}

/* x lies in blocks of 13x300 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_x(const sh_buffer *buffer, sh_int block_0, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 7808 * (block_0 / 4) + 3904 * (block_0 % 2) + index, stride, (block_0 / 2) % 2};
}

/* __return lies in blocks of 13x300 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_result(const sh_buffer *buffer, sh_int block_0, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 7808 * (block_0 / 4) + 3904 * (block_0 % 2) + index, stride, (block_0 / 2) % 2};
}

void sh_main(void)
{
    static const sh_buffer x = {"x", SH_F32, 31232, SH_SPREAD, 0};
    static const sh_buffer result = {"__return", SH_F32, 31232, SH_SPREAD, 124928};
    static const sh_buffer x_l1 = {"x_l1", SH_F32, 3900, SH_L1, 4096};
    static const sh_buffer max_x_l1 = {"max_x_l1", SH_F32, 13, SH_L1, 19712};
    static const sh_buffer sum_weights_l1 = {"sum_weights_l1", SH_F32, 13, SH_L1, 19776};
    static const sh_buffer fold = {"fold", SH_F32, 416, SH_L1, 19776};
    static const sh_buffer fold_2 = {"fold_2", SH_F32, 416, SH_L1, 19840};
    const sh_int row = sh_row();
    const sh_int col = sh_col();

    const sh_int cols = sh_min(13, 200 - 52 * row - 13 * col);
    sh_vector(fill_max_x, &(sh_vector_job){
        .registers = 1, .widest = SH_F32,
        .planes = 1, .rows = 1, .cols = cols,
        /* buffer, first element, strides of planes, rows and columns */
        .operands = {{&max_x_l1, 0, 0, 0, 1}},
    });
    sh_copy(sh_tile(x_l1, 0, 300), in_x(&x, 4 * row + col, 0, 300), cols, 300);
    sh_wait_vector();
    sh_vector(clear_fold, &(sh_vector_job){
        .registers = 1, .widest = SH_F32,
        .planes = 1, .rows = cols, .cols = 32,
        /* buffer, first element, strides of planes, rows and columns */
        .operands = {{&fold, 0, 0, 32, 1}},
    });
    sh_wait_dma();
    sh_wait_vector();
    sh_vector(compute_max_x, &(sh_vector_job){
        .registers = 2, .widest = SH_F32,
        .planes = 9, .rows = cols, .cols = 32,
        /* buffer, first element, strides of planes, rows and columns */
        .operands = {{&x_l1, 0, 32, 300, 1}, {&fold, 0, 0, 32, 1}},
    });
    sh_wait_vector();
    sh_vector(compute_max_x, &(sh_vector_job){
        .registers = 2, .widest = SH_F32,
        .planes = 1, .rows = cols, .cols = 12,
        /* buffer, first element, strides of planes, rows and columns */
        .operands = {{&x_l1, 288, 0, 300, 1}, {&fold, 0, 0, 32, 1}},
    });
    sh_wait_vector();
    sh_vector(join_fold, &(sh_vector_job){
        .registers = 2, .widest = SH_F32,
        .planes = 3, .rows = cols, .cols = 8,
        /* buffer, first element, strides of planes, rows and columns */
        .operands = {{&fold, 8, 8, 32, 1}, {&fold, 0, 0, 32, 1}},
    });
    sh_wait_vector();
    sh_vector(join_fold_2, &(sh_vector_job){
        .registers = 2, .widest = SH_F32,
        .planes = 8, .rows = 1, .cols = cols,
        /* buffer, first element, strides of planes, rows and columns */
        .operands = {{&fold, 0, 1, 0, 32}, {&max_x_l1, 0, 0, 0, 1}},
    });
    sh_wait_vector();
    sh_clear(sh_at(sum_weights_l1, 0), cols);
    sh_vector(compute_weights, &(sh_vector_job){
        .registers = 1, .widest = SH_F32,
        .planes = 1, .rows = cols, .cols = 300,
        /* buffer, first element, strides of planes, rows and columns */
        .operands = {{&x_l1, 0, 0, 300, 1}, {&max_x_l1, 0, 0, 1, 0}},
    });
    sh_wait_vector();
    sh_vector(clear_fold_2, &(sh_vector_job){
        .registers = 1, .widest = SH_F32,
        .planes = 1, .rows = cols, .cols = 32,
        /* buffer, first element, strides of planes, rows and columns */
        .operands = {{&fold_2, 0, 0, 32, 1}},
    });
    sh_wait_vector();
    sh_vector(compute_sum_weights, &(sh_vector_job){
        .registers = 2, .widest = SH_F32,
        .planes = 9, .rows = cols, .cols = 32,
        /* buffer, first element, strides of planes, rows and columns */
        .operands = {{&x_l1, 0, 32, 300, 1}, {&fold_2, 0, 0, 32, 1}},
    });
    sh_wait_vector();
    sh_vector(compute_sum_weights, &(sh_vector_job){
        .registers = 2, .widest = SH_F32,
        .planes = 1, .rows = cols, .cols = 12,
        /* buffer, first element, strides of planes, rows and columns */
        .operands = {{&x_l1, 288, 0, 300, 1}, {&fold_2, 0, 0, 32, 1}},
    });
    sh_wait_vector();
    sh_vector(join_fold_2_2, &(sh_vector_job){
        .registers = 2, .widest = SH_F32,
        .planes = 3, .rows = cols, .cols = 8,
        /* buffer, first element, strides of planes, rows and columns */
        .operands = {{&fold_2, 8, 8, 32, 1}, {&fold_2, 0, 0, 32, 1}},
    });
    sh_wait_dma();
    sh_wait_vector();
    sh_vector(join_fold_2_3, &(sh_vector_job){
        .registers = 2, .widest = SH_F32,
        .planes = 8, .rows = 1, .cols = cols,
        /* buffer, first element, strides of planes, rows and columns */
        .operands = {{&fold_2, 0, 1, 0, 32}, {&sum_weights_l1, 0, 0, 0, 1}},
    });
    sh_wait_vector();
    sh_vector(compute_return, &(sh_vector_job){
        .registers = 1, .widest = SH_F32,
        .planes = 1, .rows = cols, .cols = 300,
        /* buffer, first element, strides of planes, rows and columns */
        .operands = {{&x_l1, 0, 0, 300, 1}, {&sum_weights_l1, 0, 0, 1, 0}},
    });
    sh_wait_vector();
    sh_copy(in_result(&result, 4 * row + col, 0, 300), sh_tile(x_l1, 0, 300), cols, 300);
    sh_wait_dma();
}
