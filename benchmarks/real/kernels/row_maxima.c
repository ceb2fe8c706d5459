/* row_maxima for softhier-4x4, M = 100, N = 100. Every cluster runs this program. */
#include "softhier.h"

/* y[i] = np.max(x[i, : i + 1]) */
static void clear_fold(SH_STRIP)
{
    enum { fold };
    enum { v0, sh_registers };
    sh_vfill(SH_F32, v0, sh_real(-SH_INFINITY));
    sh_vstore(fold, v0);
}

/* y[i] = np.max(x[i, : i + 1]) */
static void compute_y(SH_STRIP)
{
    enum { x_l1, fold };
    enum { v0, v1, sh_registers };
    sh_vload(v0, fold);
    sh_vload(v1, x_l1);
    sh_vbinary(SH_MAX, SH_F32, v0, v0, v1);
    sh_vstore(fold, v0);
}

/* y[i] = np.max(x[i, : i + 1]) */
static void join_fold(SH_STRIP)
{
    enum { fold_8, fold_0 };
    enum { v0, v1, sh_registers };
    sh_vload(v0, fold_0);
    sh_vload(v1, fold_8);
    sh_vbinary(SH_MAX, SH_F32, v0, v0, v1);
    sh_vstore(fold_0, v0);
}

/* y[i] = np.max(x[i, : i + 1]) */
static void join_fold_2(SH_STRIP)
{
    enum { fold, y_l1 };
    enum { v0, sh_registers };
    sh_vfill(SH_F32, v0, sh_binary(SH_MAX, SH_F32, sh_vfirst(y_l1), sh_vfirst(fold)));
    sh_vstore(y_l1, v0);
}

/* x lies in blocks of 2x100 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_x(const sh_buffer *buffer, sh_int block_0, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 416 * (block_0 / 4) + 208 * (block_0 % 2) + index, stride, (block_0 / 2) % 2};
}

/* y lies in blocks of 2 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_y(const sh_buffer *buffer, sh_int block_0, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 32 * (block_0 / 4) + 16 * (block_0 % 2) + index, stride, (block_0 / 2) % 2};
}

void sh_main(void)
{
    static const sh_buffer x = {"x", SH_F32, 5408, SH_SPREAD, 0};
    static const sh_buffer y = {"y", SH_F32, 416, SH_SPREAD, 21632};
    static const sh_buffer y_l1 = {"y_l1", SH_F32, 2, SH_L1, 4096};
    static const sh_buffer x_l1 = {"x_l1", SH_F32, 2 * 100, SH_L1, 4160};
    static const sh_buffer fold = {"fold", SH_F32, 32, SH_L1, 4992};
    const sh_int row = sh_row();
    const sh_int col = sh_col();

    for (sh_int chunk = 0; chunk < 4; chunk++) {
        if (32 * chunk + 8 * row + 2 * col < 100) {
            sh_wait_dma();
            const sh_int length = sh_min(100, 32 * chunk + 8 * row + 2 * col + 2);
            const sh_int cols = sh_max(0, length - 32 * chunk - 8 * row - 2 * col);
            sh_copy(sh_at(y_l1, 0), in_y(&y, 16 * chunk + 4 * row + col, 0, 0), 1, cols);
            sh_copy(sh_tile(x_l1, 0, 100), in_x(&x, 16 * chunk + 4 * row + col, 0, 100), cols, length);
            sh_wait_dma();
            const sh_int length_2 = sh_min(2, 100 - 32 * chunk - 8 * row - 2 * col);
            for (sh_int i = 0; i < length_2; i++) {
                sh_wait_vector();
                /* y[i] = np.max(x[i, : i + 1]) */
                sh_store(sh_at(y_l1, i), sh_real(-SH_INFINITY));
                sh_vector(clear_fold, &(sh_vector_job){
                    .registers = 1, .widest = SH_F32,
                    .planes = 1, .rows = 1, .cols = 32,
                    /* buffer, first element, strides of planes, rows and columns */
                    .operands = {{&fold, 0, 0, 0, 1}},
                });
                sh_wait_vector();
                const sh_int planes = (32 * chunk + 8 * row + 2 * col + i + 1) / 32;
                sh_vector(compute_y, &(sh_vector_job){
                    .registers = 2, .widest = SH_F32,
                    .planes = planes, .rows = 1, .cols = 32,
                    /* buffer, first element, strides of planes, rows and columns */
                    .operands = {{&x_l1, 100 * i, 32, 0, 1}, {&fold, 0, 0, 0, 1}},
                });
                sh_wait_vector();
                const sh_int cols_2 = (8 * row + 2 * col + i + 1) % 32;
                sh_vector(compute_y, &(sh_vector_job){
                    .registers = 2, .widest = SH_F32,
                    .planes = 1, .rows = 1, .cols = cols_2,
                    /* buffer, first element, strides of planes, rows and columns */
                    .operands = {{&x_l1, 100 * i + 32 * planes, 0, 0, 1}, {&fold, 0, 0, 0, 1}},
                });
                sh_wait_vector();
                sh_vector(join_fold, &(sh_vector_job){
                    .registers = 2, .widest = SH_F32,
                    .planes = 3, .rows = 1, .cols = 8,
                    /* buffer, first element, strides of planes, rows and columns */
                    .operands = {{&fold, 8, 8, 0, 1}, {&fold, 0, 0, 0, 1}},
                });
                sh_wait_vector();
                sh_vector(join_fold_2, &(sh_vector_job){
                    .registers = 1, .widest = SH_F32,
                    .planes = 8, .rows = 1, .cols = 1,
                    /* buffer, first element, strides of planes, rows and columns */
                    .operands = {{&fold, 0, 1, 0, 0}, {&y_l1, i, 0, 0, 0}},
                });
            }
            sh_wait_dma();
            sh_wait_vector();
            sh_copy(in_y(&y, 16 * chunk + 4 * row + col, 0, 0), sh_at(y_l1, 0), 1, cols);
        }
    }
    sh_wait_dma();
}
