"""What built-ins become on a GPU, which needs none."""

import shutil
import subprocess

import pytest
from conftest import BUILD, systolix

pytestmark = pytest.mark.skipif(
    not (BUILD / "bin" / "systolix-clc").exists(), reason="the driver was not built"
)

SOURCE = """
kernel void k(global float *x, global double *d, global int *n, read_only image2d_t image,
              sampler_t sampler) {
    size_t i = get_global_id(0);
    x[i] = mad(x[i], x[i + 1], exp(x[i + 2])) + sqrt(x[i + 3]) + sin(x[i + 4]) + erf(x[i + 5]);
    d[i] = tan(d[i]) * convert_double_rtz(mul_hi((long)n[1], -99999999999L));
    atomic_max(n, sub_group_reduce_add(n[2]) + work_group_scan_exclusive_add(n[3]));
    vstore_half4_rtp(read_imagef(image, sampler, vload2(i, x)), i, (global half *)d);
}"""


@pytest.mark.parametrize(
    ("option", "instructions"),
    [
        ("-cl-fast-relaxed-math", ["sin.approx", "sqrt.approx"]),
        ("-cl-fp32-correctly-rounded-divide-sqrt", ["sqrt.rn.f32", "ex2.approx", "fma.rn.f32"]),
    ],
)
def test_built_ins_become_instructions(tmp_path, option, instructions):
    (tmp_path / "k.cl").write_text(SOURCE)
    words = "--target", "cuda", "--show-code", "-cl-std=CL3.0", option
    ptx = systolix("clc", "k.cl", *words, cwd=tmp_path).stdout
    assert [name for name in instructions if name not in ptx] == []
    assert ("sin.approx" in ptx) == ("sin.approx" in instructions)
    assert ".local" not in ptx
    assert ".extern .func" not in ptx
    if shutil.which("ptxas"):
        (tmp_path / "k.ptx").write_text(ptx)
        subprocess.run(["ptxas", "-arch", "sm_90", "k.ptx"], cwd=tmp_path, check=True)
