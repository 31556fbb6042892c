"""The small kernels that each framework is tried on."""

import systolix
from conftest import EXAMPLES

gemm = systolix.compile(EXAMPLES / "gemm.ure")
linear = systolix.compile(EXAMPLES / "gemm_bf16.ure")
PICK = """kernel pick(x: f32[N], at: i32[P] in 0..N) -> (y: f32[P]) {
    for p in 0..P { y[p] = x[at[p]] }
}"""
pick = systolix.compile(PICK)
# Its first output's extent is a formula, of a size that has to be solved for.
window = systolix.compile("""
kernel window(x: f32[N + K - 1], w: f32[K], gain: f32, skip: i32) -> (y: f32[M], total: f32) {
    require K >= 1 && 0 <= skip && skip <= N
    let M = (N - skip) / 2
    for i in 0..M { y[i] = gain * sum(x[2 * i + skip + k] * w[k] for k in 0..K) }
    total = sum(w[k] for k in 0..K)
}""")


def windowed(x, w, gain, skip):
    """The same, on lists."""
    starts = range(skip, len(x) - len(w), 2)
    return [gain * sum(x[at + k] * w[k] for k in range(len(w))) for at in starts], sum(w)
