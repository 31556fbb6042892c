"""The tensor compiler's OpenCL C runs on our own driver."""

import pytest
from conftest import AWKWARD_SIZES, BUILD, EXAMPLES, systolix


@pytest.mark.thorough
@pytest.mark.skipif(not (BUILD / "systolix.icd").exists(), reason="the driver was not built")
@pytest.mark.parametrize("name", AWKWARD_SIZES)
def test_example(name):
    words = EXAMPLES / f"{name}.ure", *AWKWARD_SIZES[name].split()
    vendors = {"OCL_ICD_VENDORS": f"{BUILD}/"}
    done = systolix("run", *words, "--device", "opencl:Systolix", "--check", env=vendors)
    assert "check passed on opencl" in done.stdout
