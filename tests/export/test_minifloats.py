"""The back end's conversions are plain C, so the host can run them."""

import ctypes
import subprocess
from pathlib import Path

import numpy as np
import pytest

from softhier.codegen.text import type_name
from softhier.ir.values import ML_FLOATS
from softhier.sim.build import RUNTIME
from softhier.toolchain import find_compiler

SOURCE = """#include <stdint.h>
typedef enum {{ SH_BF16, SH_F8_E4M3, SH_F8_E5M2 }} sh_type;
#define SH_INLINE static inline
#include "{header}"
void decode(uint32_t *words, int count) {{ while (count--) words[count] = sh_gv_from_minifloat({name}, words[count]); }}
void encode(uint32_t *words, int count) {{ while (count--) words[count] = sh_gv_to_minifloat({name}, words[count]); }}
"""


def converted(function, words):
    words = words.astype(np.uint32)
    function(ctypes.c_void_p(words.ctypes.data), len(words))
    return words


@pytest.mark.filterwarnings("ignore:.* encountered in cast")
@pytest.mark.parametrize("dtype", ML_FLOATS)
def test_conversions_give_the_bits_of_ml_dtypes(dtype):
    header, library = RUNTIME / "gvsoc/include/softhier_minifloats.h", Path(f"{dtype}.so").resolve()
    command = [*find_compiler("C").command, "-shared", "-fPIC", "-xc", "-", "-o", library]
    subprocess.run(command, input=SOURCE.format(header=header, name=type_name(dtype)), text=True, check=True)
    functions, size = ctypes.CDLL(str(library)), np.dtype(dtype).itemsize

    codes = np.arange(256**size, dtype=f"u{size}")
    wanted, found = codes.view(dtype).astype(np.float32), converted(functions.decode, codes).view(np.float32)
    assert np.array_equal(found, wanted, equal_nan=True)
    assert np.array_equal(np.signbit(found), np.signbit(wanted))

    near_ties = (np.arange(2**17, dtype=np.uint32)[:, None] << 15 | np.array([0, 1, 0x7FFF], np.uint32)).ravel()
    rounded = near_ties.view(np.float32).astype(dtype).view(codes.dtype)
    assert np.array_equal(converted(functions.encode, near_ties), rounded)
