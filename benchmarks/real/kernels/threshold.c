/* threshold for softhier-4x4, N = 20000. Every cluster runs this program. */
#include "softhier.h"

/* x lies in blocks of 625 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_x(const sh_buffer *buffer, sh_int block_0, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 1280 * (block_0 / 4) + 640 * (block_0 % 2) + index, stride, (block_0 / 2) % 2};
}

/* y lies in blocks of 625 behind 2 controllers. This is element `index` of one of them. */
static sh_place in_y(const sh_buffer *buffer, sh_int block_0, sh_int index, sh_int stride)
{
    return (sh_place){buffer, 1280 * (block_0 / 4) + 640 * (block_0 % 2) + index, stride, (block_0 / 2) % 2};
}

void sh_main(void)
{
    static const sh_buffer x = {"x", SH_F32, 10240, SH_SPREAD, 0};
    static const sh_buffer y = {"y", SH_F32, 10240, SH_SPREAD, 40960};
    static const sh_buffer x_l1 = {"x_l1", SH_F32, 2 * 625, SH_L1, 9152};
    static const sh_buffer y_l1 = {"y_l1", SH_F32, 2 * 625, SH_L1, 14208};
    static const sh_buffer y_new = {"y_new", SH_F32, 2 * 625, SH_L1, 4096};
    const sh_int row = sh_row();
    const sh_int col = sh_col();

    for (sh_int t = -1; t < 2; t++) {
        if (t >= 0) {
            sh_wait_dma();
            /* y[:] = np.where(x > y, x, y * y) */
            for (sh_int i = 0; i < 625; i++) {
                const sh_value element = sh_load(sh_at(x_l1, 625 * t + i));
                const sh_value element_2 = sh_load(sh_at(y_l1, 625 * t + i));
                sh_store(sh_at(y_new, 625 * t + i),
                         sh_select(sh_binary(SH_GT, SH_F32, element, element_2), element, sh_binary(SH_MUL, SH_F32, element_2, element_2)));
            }
        }
        if (t < 1) {
            sh_copy(sh_at(x_l1, 625 * t + 625), in_x(&x, 16 * t + 4 * row + col + 16, 0, 0), 1, 625);
            sh_copy(sh_at(y_l1, 625 * t + 625), in_y(&y, 16 * t + 4 * row + col + 16, 0, 0), 1, 625);
        }
        if (t >= 1) {
            sh_copy(in_y(&y, 16 * t + 4 * row + col - 16, 0, 0), sh_at(y_new, 625 * t - 625), 1, 625);
        }
    }
    sh_wait_dma();
    sh_copy(in_y(&y, 4 * row + col + 16, 0, 0), sh_at(y_new, 625), 1, 625);
    sh_wait_dma();
}
