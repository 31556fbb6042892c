"""Work-groups on the CPU: barriers, divergence and the vectoriser."""

import numpy as np
import pytest
from conftest import seeds
from opencl import open_queue
from random_kernel import Kernel

U = np.uint32
MODES = ["", "-fno-vectorize"]


@pytest.fixture
def cpu():
    return open_queue("cpu")


@pytest.mark.parametrize("seed", seeds(11))
def test_random_kernel(cpu, seed):
    kernel = Kernel(seed)
    expected = kernel.expected()
    for options in MODES:
        results = [np.zeros_like(array) for array in expected]
        cpu.build(kernel.source, options)(kernel.items, *results, kernel.table, group=kernel.group)
        for result, wanted in zip(results, expected, strict=True):
            assert np.array_equal(result, wanted), f"{options}\n{kernel.source}"
