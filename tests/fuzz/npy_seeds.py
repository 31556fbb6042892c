"""Writes small .npy files of each type, order and format into a folder, as the fuzzer's seeds."""

import sys
from pathlib import Path

import numpy as np

TYPES = "? i1 >i2 i4 i8 u1 u2 >u4 u8 f2 f4 >f8 >c8 c16 V2".split()
SHAPES = [(), (3,), (2, 3), (0, 2**40, 2), (1,) * 12]

for number, name in enumerate(TYPES):
    shape = SHAPES[number % len(SHAPES)]
    array = np.ones(shape, "u2" if name == "V2" else name, order="CF"[number % 2]).view(name)
    with (Path(sys.argv[1]) / f"{number}.npy").open("wb") as file:
        np.lib.format.write_array(file, array, version=(1 + number % 3, 0))
