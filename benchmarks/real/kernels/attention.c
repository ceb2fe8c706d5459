/* attention for softhier-4x4, K = 64, M = 256, N = 512. Every cluster runs this program. */
#include "softhier.h"

/* return weights @ v / np.sum(weights, axis=1, keepdims=True) */
static void fill_ones(SH_STRIP)
{
    enum { ones_l1_2 };
    enum { v0, sh_registers };
    sh_vfill(SH_F16, v0, sh_real(1.0));
    sh_vstore(ones_l1_2, v0);
}

/* weights = np.exp(scores - np.max(scores, axis=1, keepdims=True)) */
static void fill_max_scores_shift(SH_STRIP)
{
    enum { max_scores_shift_l1 };
    enum { v0, sh_registers };
    sh_vfill(SH_F16, v0, sh_real(-6.55e+04));
    sh_vstore(max_scores_shift_l1, v0);
}

/* weights = np.exp(scores - np.max(scores, axis=1, keepdims=True)) */
static void fill_max_scores(SH_STRIP)
{
    enum { max_scores_l1 };
    enum { v0, sh_registers };
    sh_vfill(SH_F16, v0, sh_real(-SH_INFINITY));
    sh_vstore(max_scores_l1, v0);
}

/* return weights @ v / np.sum(weights, axis=1, keepdims=True) */
static void compute_sum_weights_sum_running(SH_STRIP)
{
    enum { sum_weights_sum_running_l1, max_scores_fading_l1 };
    enum { v0, v1, sh_registers };
    sh_vload(v0, sum_weights_sum_running_l1);
    sh_vload(v1, max_scores_fading_l1);
    sh_vbinary(SH_MUL, SH_F16, v0, v0, v1);
    sh_vstore(sum_weights_sum_running_l1, v0);
}

/* return weights @ v / np.sum(weights, axis=1, keepdims=True) */
static void compute_weights_matmul_v_running(SH_STRIP)
{
    enum { weights_matmul_v_running_l1, max_scores_fading_l1 };
    enum { v0, sh_registers };
    sh_vload(v0, weights_matmul_v_running_l1);
    sh_vscalar(SH_MUL, SH_F16, v0, v0, sh_vfirst(max_scores_fading_l1));
    sh_vstore(weights_matmul_v_running_l1, v0);
}

/* scores = q @ k.T * 0.125 */
static void compute_scores_block(SH_STRIP)
{
    enum { q_matmul_T_block_l1 };
    enum { v0, sh_registers };
    sh_vload(v0, q_matmul_T_block_l1);
    sh_vscalar(SH_MUL, SH_F16, v0, v0, sh_real(0.125));
    sh_vstore(q_matmul_T_block_l1, v0);
}

/* weights = np.exp(scores - np.max(scores, axis=1, keepdims=True)) */
static void compute_max_scores(SH_STRIP)
{
    enum { q_matmul_T_block_l1, fold };
    enum { v0, v1, sh_registers };
    sh_vload(v0, fold);
    sh_vload(v1, q_matmul_T_block_l1);
    sh_vbinary(SH_MAX, SH_F16, v0, v0, v1);
    sh_vstore(fold, v0);
}

/* weights = np.exp(scores - np.max(scores, axis=1, keepdims=True)) */
static void join_fold(SH_STRIP)
{
    enum { fold_32, fold_0 };
    enum { v0, v1, sh_registers };
    sh_vload(v0, fold_0);
    sh_vload(v1, fold_32);
    sh_vbinary(SH_MAX, SH_F16, v0, v0, v1);
    sh_vstore(fold_0, v0);
}

/* weights = np.exp(scores - np.max(scores, axis=1, keepdims=True)) */
static void join_fold_2(SH_STRIP)
{
    enum { fold_8, fold_0 };
    enum { v0, v1, sh_registers };
    sh_vload(v0, fold_0);
    sh_vload(v1, fold_8);
    sh_vbinary(SH_MAX, SH_F16, v0, v0, v1);
    sh_vstore(fold_0, v0);
}

/* weights = np.exp(scores - np.max(scores, axis=1, keepdims=True)) */
static void join_fold_3(SH_STRIP)
{
    enum { fold, max_scores_l1 };
    enum { v0, v1, sh_registers };
    sh_vload(v0, max_scores_l1);
    sh_vload(v1, fold);
    sh_vbinary(SH_MAX, SH_F16, v0, v0, v1);
    sh_vstore(max_scores_l1, v0);
}

/* weights = np.exp(scores - np.max(scores, axis=1, keepdims=True)) */
static void clear_fold(SH_STRIP)
{
    enum { fold };
    enum { v0, sh_registers };
    sh_vfill(SH_F16, v0, sh_real(-SH_INFINITY));
    sh_vstore(fold, v0);
}

/* weights = np.exp(scores - np.max(scores, axis=1, keepdims=True)) */
static void compute_max_scores_fading(SH_STRIP)
{
    enum { max_scores_shift_l1, max_scores_l1, max_scores_fading_l1 };
    enum { v0, v1, sh_registers };
    sh_vload(v0, max_scores_shift_l1);
    sh_vload(v1, max_scores_l1);
    sh_vscalar(SH_MAX, SH_F16, v1, v1, sh_real(-6.55e+04));
    sh_vbinary(SH_SUB, SH_F16, v0, v0, v1);
    sh_vunary(SH_EXP, SH_F16, v0, v0);
    sh_vstore(max_scores_fading_l1, v0);
}

/* weights = np.exp(scores - np.max(scores, axis=1, keepdims=True)) */
static void compute_max_scores_shift(SH_STRIP)
{
    enum { max_scores_l1, max_scores_shift_l1 };
    enum { v0, sh_registers };
    sh_vload(v0, max_scores_l1);
    sh_vscalar(SH_MAX, SH_F16, v0, v0, sh_real(-6.55e+04));
    sh_vstore(max_scores_shift_l1, v0);
}

/* weights = np.exp(scores - np.max(scores, axis=1, keepdims=True)) */
static void compute_weights_block(SH_STRIP)
{
    enum { q_matmul_T_block_l1, max_scores_shift_l1 };
    enum { v0, sh_registers };
    sh_vload(v0, q_matmul_T_block_l1);
    sh_vscalar(SH_SUB, SH_F16, v0, v0, sh_vfirst(max_scores_shift_l1));
    sh_vunary(SH_EXP, SH_F16, v0, v0);
    sh_vstore(q_matmul_T_block_l1, v0);
}

/* weights = np.exp(scores - np.max(scores, axis=1, keepdims=True)) */
static void compute_max_scores_rest(SH_STRIP)
{
    enum { max_scores_shift_l1, max_scores_l1, max_scores_rest_l1 };
    enum { v0, v1, sh_registers };
    sh_vload(v0, max_scores_shift_l1);
    sh_vload(v1, max_scores_l1);
    sh_vbinary(SH_SUB, SH_F16, v0, v0, v1);
    sh_vunary(SH_EXP, SH_F16, v0, v0);
    sh_vstore(max_scores_rest_l1, v0);
}

/* return weights @ v / np.sum(weights, axis=1, keepdims=True) */
static void compute_sum_weights_2(SH_STRIP)
{
    enum { sum_weights_sum_running_l1, max_scores_rest_l1, sum_weights_2_l1 };
    enum { v0, v1, sh_registers };
    sh_vload(v0, sum_weights_sum_running_l1);
    sh_vload(v1, max_scores_rest_l1);
    sh_vbinary(SH_MUL, SH_F16, v0, v0, v1);
    sh_vstore(sum_weights_2_l1, v0);
}

/* return weights @ v / np.sum(weights, axis=1, keepdims=True) */
static void compute_return(SH_STRIP)
{
    enum { weights_matmul_v_running_l1, max_scores_rest_l1, sum_weights_2_l1, return_l1 };
    enum { v0, sh_registers };
    sh_vload(v0, weights_matmul_v_running_l1);
    sh_vscalar(SH_MUL, SH_F16, v0, v0, sh_vfirst(max_scores_rest_l1));
    sh_vscalar(SH_DIV, SH_F16, v0, v0, sh_vfirst(sum_weights_2_l1));
    sh_vstore(return_l1, v0);
}

/* q lies in blocks of 16x64 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_q(const sh_buffer *buffer, sh_int block_0, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 2048 * (block_0 / 4) + 1024 * (block_0 % 2) + index, stride, (block_0 / 2) % 2};
}

/* __return lies in blocks of 16x64 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_result(const sh_buffer *buffer, sh_int block_0, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 2048 * (block_0 / 4) + 1024 * (block_0 % 2) + index, stride, (block_0 / 2) % 2};
}

void sh_main(void)
{
    static const sh_buffer q = {"q", SH_F16, 8192, SH_SPREAD, 65536};
    static const sh_buffer k = {"k", SH_F16, 512 * 64, SH_HBM(0), 0};
    static const sh_buffer v = {"v", SH_F16, 512 * 64, SH_HBM(1), 0};
    static const sh_buffer result = {"__return", SH_F16, 8192, SH_SPREAD, 81920};
    static const sh_buffer ones = {"ones", SH_F16, 256, SH_HBM(1), 98304};
    static const sh_buffer q_l1 = {"q_l1", SH_F16, 1024, SH_L1, 6336};
    static const sh_buffer k_l1 = {"k_l1", SH_F16, 2 * 16384, SH_L1, 90816};
    static const sh_buffer ones_l1 = {"ones_l1", SH_F16, 256, SH_L1, 8384};
    static const sh_buffer v_l1 = {"v_l1", SH_F16, 2 * 16384, SH_L1, 156416};
    static const sh_buffer return_l1 = {"return_l1", SH_F16, 1024, SH_L1, 6400};
    static const sh_buffer max_scores_l1 = {"max_scores_l1", SH_F16, 16, SH_L1, 4160};
    static const sh_buffer max_scores_fading_l1 = {"max_scores_fading_l1", SH_F16, 16, SH_L1, 156352};
    static const sh_buffer max_scores_rest_l1 = {"max_scores_rest_l1", SH_F16, 16, SH_L1, 6336};
    static const sh_buffer max_scores_shift_l1 = {"max_scores_shift_l1", SH_F16, 16, SH_L1, 4096};
    static const sh_buffer q_matmul_T_block_l1 = {"q_matmul_T_block_l1", SH_F16, 2 * 4096, SH_L1, 8896};
    static const sh_buffer sum_weights_2_l1 = {"sum_weights_2_l1", SH_F16, 16, SH_L1, 4096};
    static const sh_buffer sum_weights_sum_running_l1 = {"sum_weights_sum_running_l1", SH_F16, 16, SH_L1, 4224};
    static const sh_buffer weights_matmul_v_running_l1 = {"weights_matmul_v_running_l1", SH_F16, 1024, SH_L1, 4288};
    static const sh_buffer ones_l1_2 = {"ones_l1_2", SH_F16, 16, SH_L1, 4096};
    static const sh_buffer k_packed = {"k_packed", SH_F16, 2 * 16384, SH_L1, 25280};
    static const sh_buffer fold = {"fold", SH_F16, 2 * 2048, SH_L1, 221952};
    static const sh_stream k_stream = {"k_stream", .id = 0, .has_credits = 1};
    static const sh_stream v_stream = {"v_stream", .id = 1, .has_credits = 1};
    const sh_int row = sh_row();
    const sh_int col = sh_col();

    sh_vector(fill_ones, &(sh_vector_job){
        .registers = 1, .widest = SH_F16,
        .planes = 1, .rows = 1, .cols = 16,
        /* buffer, first element, strides of planes, rows and columns */
        .operands = {{&ones_l1_2, 0, 0, 0, 1}},
    });
    sh_wait_vector();
    sh_copy(sh_at(ones, 64 * row + 16 * col), sh_at(ones_l1_2, 0), 1, 16);
    sh_wait_dma();
    sh_vector(fill_max_scores_shift, &(sh_vector_job){
        .registers = 1, .widest = SH_F16,
        .planes = 1, .rows = 1, .cols = 16,
        /* buffer, first element, strides of planes, rows and columns */
        .operands = {{&max_scores_shift_l1, 0, 0, 0, 1}},
    });
    sh_wait_vector();
    sh_vector(fill_max_scores, &(sh_vector_job){
        .registers = 1, .widest = SH_F16,
        .planes = 1, .rows = 1, .cols = 16,
        /* buffer, first element, strides of planes, rows and columns */
        .operands = {{&max_scores_l1, 0, 0, 0, 1}},
    });
    sh_clear(sh_at(sum_weights_sum_running_l1, 0), 16);
    sh_clear(sh_at(weights_matmul_v_running_l1, 0), 1024);
    sh_copy(sh_tile(q_l1, 0, 64), in_q(&q, 4 * row + col, 0, 64), 16, 64);
    sh_wait_dma();
    sh_wait_vector();
    sh_barrier();
    sh_copy(sh_at(ones_l1, 0), sh_at(ones, 0), 1, 256);
    sh_wait_dma();
    for (sh_int t = -3; t < 2; t++) {
        sh_wait_dma();
        sh_wait_transposer();
        sh_wait_mmu();
        if (t < 1 && t >= -1) {
            /* scores = q @ k.T * 0.125 */
            sh_matmul(sh_at(q_matmul_T_block_l1, 4096 * t + 4096), sh_at(q_l1, 0), sh_at(k_packed, 16384 * t + 16384),
                      16, 256, 64);
        }
        if (t < -1) {
            if (4 * row + col == t + 4) {
                sh_copy(sh_tile(k_l1, 16384 * t + 49152, 64), sh_tile(k, 16384 * t + 49152, 64), 256, 64);
            }
        }
        sh_wait_vector();
        if (t >= 0) {
            sh_vector(compute_sum_weights_sum_running, &(sh_vector_job){
                .registers = 2, .widest = SH_F16,
                .planes = 1, .rows = 1, .cols = 16,
                /* buffer, first element, strides of planes, rows and columns */
                .operands = {{&sum_weights_sum_running_l1, 0, 0, 0, 1}, {&max_scores_fading_l1, 0, 0, 0, 1}},
            });
        }
        sh_wait_vector();
        if (t >= 0) {
            sh_vector(compute_weights_matmul_v_running, &(sh_vector_job){
                .registers = 1, .widest = SH_F16,
                .planes = 1, .rows = 16, .cols = 64,
                /* buffer, first element, strides of planes, rows and columns */
                .operands = {{&weights_matmul_v_running_l1, 0, 0, 64, 1}, {&max_scores_fading_l1, 0, 0, 1, 0}},
            });
        }
        sh_wait_stream(&k_stream);
        if (t < 0 && t >= -2) {
            sh_transpose(sh_at(k_packed, 16384 * t + 32768), sh_at(k_l1, 16384 * t + 32768), 256, 64);
        }
        if (t < 1 && t >= -1) {
            if (4 * row + col == t + 4) {
                sh_copy(sh_tile(v_l1, 16384 * t + 16384, 64), sh_tile(v, 16384 * t + 16384, 64), 256, 64);
            }
        }
        sh_wait_vector();
        sh_wait_mmu();
        if (t < 1 && t >= -1) {
            sh_vector(compute_scores_block, &(sh_vector_job){
                .registers = 1, .widest = SH_F16,
                .planes = 1, .rows = 16, .cols = 256,
                /* buffer, first element, strides of planes, rows and columns */
                .operands = {{&q_matmul_T_block_l1, 4096 * t + 4096, 0, 256, 1}},
            });
        }
        if (t >= 0) {
            /* return weights @ v / np.sum(weights, axis=1, keepdims=True) */
            sh_matmul(sh_at(sum_weights_sum_running_l1, 0), sh_at(q_matmul_T_block_l1, 4096 * t), sh_at(ones_l1, 0), 16,
                      1, 256);
        }
        sh_wait_vector();
        if (t < 1 && t >= -1) {
            sh_vector(compute_max_scores, &(sh_vector_job){
                .registers = 2, .widest = SH_F16,
                .planes = 2, .rows = 16, .cols = 128,
                /* buffer, first element, strides of planes, rows and columns */
                .operands = {{&q_matmul_T_block_l1, 4096 * t + 4096, 128, 256, 1}, {&fold, 2048 * t + 2048, 0, 128, 1}},
            });
        }
        sh_wait_vector();
        if (t < 1 && t >= -1) {
            sh_vector(join_fold, &(sh_vector_job){
                .registers = 2, .widest = SH_F16,
                .planes = 3, .rows = 16, .cols = 32,
                /* buffer, first element, strides of planes, rows and columns */
                .operands = {{&fold, 2048 * t + 2080, 32, 128, 1}, {&fold, 2048 * t + 2048, 0, 128, 1}},
            });
        }
        sh_wait_stream(&v_stream);
        sh_wait_mmu();
        if (t >= 0) {
            /* return weights @ v / np.sum(weights, axis=1, keepdims=True) */
            sh_matmul(sh_at(weights_matmul_v_running_l1, 0), sh_at(q_matmul_T_block_l1, 4096 * t),
                      sh_at(v_l1, 16384 * t), 16, 64, 256);
        }
        if (t < -1) {
            sh_wait_dma();
            if (4 * row + col != t + 4) {
                sh_grant(&k_stream, 0, t + 4);
            }
            if (4 * row + col == t + 4) {
                sh_push_to_group(&k_stream, (sh_group){0, 0}, sh_at(k_l1, 16384 * t + 49152), 16384);
            }
            if (4 * row + col != t + 4) {
                sh_pop(&k_stream, sh_at(k_l1, 16384 * t + 49152), 1, 16384);
            }
        }
        sh_wait_vector();
        if (t < 1 && t >= -1) {
            sh_vector(join_fold_2, &(sh_vector_job){
                .registers = 2, .widest = SH_F16,
                .planes = 3, .rows = 16, .cols = 8,
                /* buffer, first element, strides of planes, rows and columns */
                .operands = {{&fold, 2048 * t + 2056, 8, 128, 1}, {&fold, 2048 * t + 2048, 0, 128, 1}},
            });
        }
        sh_wait_vector();
        if (t < 1 && t >= -1) {
            sh_vector(join_fold_3, &(sh_vector_job){
                .registers = 2, .widest = SH_F16,
                .planes = 8, .rows = 1, .cols = 16,
                /* buffer, first element, strides of planes, rows and columns */
                .operands = {{&fold, 2048 * t + 2048, 1, 0, 128}, {&max_scores_l1, 0, 0, 0, 1}},
            });
        }
        if (t < 1 && t >= -1) {
            const sh_int peer_row = (t + 4) / 4;
            const sh_int peer_col = (t + 4) % 4;
            sh_wait_dma();
            if (4 * row + col != t + 4) {
                sh_grant(&v_stream, peer_row, peer_col);
            }
            if (4 * row + col == t + 4) {
                sh_push_to_group(&v_stream, (sh_group){0, 0}, sh_at(v_l1, 16384 * t + 16384), 16384);
            }
            if (4 * row + col != t + 4) {
                sh_pop(&v_stream, sh_at(v_l1, 16384 * t + 16384), 1, 16384);
            }
        }
        sh_wait_vector();
        if (t < -1) {
            sh_vector(clear_fold, &(sh_vector_job){
                .registers = 1, .widest = SH_F16,
                .planes = 1, .rows = 16, .cols = 128,
                /* buffer, first element, strides of planes, rows and columns */
                .operands = {{&fold, 2048 * t + 6144, 0, 128, 1}},
            });
        }
        sh_wait_vector();
        if (t < 1 && t >= -1) {
            sh_vector(compute_max_scores_fading, &(sh_vector_job){
                .registers = 2, .widest = SH_F16,
                .planes = 1, .rows = 1, .cols = 16,
                /* buffer, first element, strides of planes, rows and columns */
                .operands = {{&max_scores_shift_l1, 0, 0, 0, 1}, {&max_scores_l1, 0, 0, 0, 1},
                             {&max_scores_fading_l1, 0, 0, 0, 1}},
            });
        }
        sh_wait_vector();
        if (t < 1 && t >= -1) {
            sh_vector(compute_max_scores_shift, &(sh_vector_job){
                .registers = 1, .widest = SH_F16,
                .planes = 1, .rows = 1, .cols = 16,
                /* buffer, first element, strides of planes, rows and columns */
                .operands = {{&max_scores_l1, 0, 0, 0, 1}, {&max_scores_shift_l1, 0, 0, 0, 1}},
            });
        }
        sh_wait_vector();
        if (t < 1 && t >= -1) {
            sh_vector(compute_weights_block, &(sh_vector_job){
                .registers = 1, .widest = SH_F16,
                .planes = 1, .rows = 16, .cols = 256,
                /* buffer, first element, strides of planes, rows and columns */
                .operands = {{&q_matmul_T_block_l1, 4096 * t + 4096, 0, 256, 1}, {&max_scores_shift_l1, 0, 0, 1, 0}},
            });
        }
        if (t < 0 && t >= -2) {
            sh_clear(sh_at(q_matmul_T_block_l1, 4096 * t + 8192), 4096);
        }
    }
    sh_wait_vector();
    sh_vector(compute_max_scores_rest, &(sh_vector_job){
        .registers = 2, .widest = SH_F16,
        .planes = 1, .rows = 1, .cols = 16,
        /* buffer, first element, strides of planes, rows and columns */
        .operands = {{&max_scores_shift_l1, 0, 0, 0, 1}, {&max_scores_l1, 0, 0, 0, 1},
                     {&max_scores_rest_l1, 0, 0, 0, 1}},
    });
    sh_wait_vector();
    sh_vector(compute_sum_weights_2, &(sh_vector_job){
        .registers = 2, .widest = SH_F16,
        .planes = 1, .rows = 1, .cols = 16,
        /* buffer, first element, strides of planes, rows and columns */
        .operands = {{&sum_weights_sum_running_l1, 0, 0, 0, 1}, {&max_scores_rest_l1, 0, 0, 0, 1},
                     {&sum_weights_2_l1, 0, 0, 0, 1}},
    });
    sh_wait_vector();
    sh_wait_mmu();
    sh_vector(compute_return, &(sh_vector_job){
        .registers = 1, .widest = SH_F16,
        .planes = 1, .rows = 16, .cols = 64,
        /* buffer, first element, strides of planes, rows and columns */
        .operands = {{&weights_matmul_v_running_l1, 0, 0, 64, 1}, {&max_scores_rest_l1, 0, 0, 1, 0},
                     {&sum_weights_2_l1, 0, 0, 1, 0}, {&return_l1, 0, 0, 64, 1}},
    });
    sh_wait_vector();
    sh_copy(in_result(&result, 4 * row + col, 0, 64), sh_tile(return_l1, 0, 64), 16, 64);
    sh_wait_dma();
    sh_wait_transposer();
}
