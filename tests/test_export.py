"""`systolix build` and `systolix embed`. tests/shipping has every example, on every target."""

import itertools
import multiprocessing
import re
import shutil
import subprocess
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
from conftest import EXAMPLES, ROOT, open_device, systolix
from exported import Exported, HostMemory, by_value, call

PICK = """
kernel pick(x: f32[N], at: i32[M - 1, 2] in 0..N, step: i32 in 1..4, z: c64) -> (y: c64[M - 1]) {
    require N % 2 == 0
    for i in 0..M - 1 {
        y[i] = z * c64(x[at[i, 1]], f32(i * i * step))
    }
}
"""

PROGRAM = """\
#include <stdio.h>
#define N 4
#define x "a macro"
/*
#pragma systolix begin
*/
static const char *work = "/*";
#pragma systolix begin
const FACTOR = 2   # it's the spec's own comment
kernel scale(x: f32[N], by: f32) -> (y: f32[N]) {
    for i in 0..N {
        y[i] = FACTOR * by * x[i]
    }
}
#pragma systolix end
  #  pragma  systolix  begin  // another
kernel total(x: f32[N]) -> (t: f32[1]) {
    t[0] = FACTOR * sum(x[i] for i in 0..N)
}
#pragma systolix end /* of total */
int main(void)
{
    float in[N] = {1, 2, 3, 4}, out[N], t;
    if (scale(in, 10, out, N) || total(out, &t, N) || scale(in, 1, in, N) != SX_BAD_TENSOR)
        return 1;
    printf("%g %d %s %s\\n", t, __LINE__, work, main_error());
}
"""


@pytest.fixture(scope="module")
def pick(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pick")
    (folder / "pick.ure").write_text(PICK)
    return Exported(folder, folder / "pick.ure", "c", "N=64 M=64")


def test_scalars_and_any_alignment(pick):
    pick.check("N=10 M=37 step=3 z=1-2j", skews=(0, 1))
    pick.check("N=2 M=1 step=1 z=1j")


@pytest.mark.parametrize(
    ("sizes", "status", "message"),
    [
        ("N=-2 M=3 step=1", "BAD_SIZES", "N is negative"),
        ("N=3 M=3 step=1", "BAD_SIZES", "the kernel requires N % 2 == 0"),
        ("N=4 M=0 step=1", "BAD_SIZES", "dimension 0 of 'at' would be negative"),
        ("N=4 M=3 step=4", "BAD_SIZES", "'step' is outside its declared range"),
        ("N=2**48 M=3 step=1", "TOO_LARGE", "N must be below 2^48, or an index could overflow"),
        ("N=4 M=2**31 step=1", "TOO_LARGE", "M must be below 2^30, or an index could overflow"),
    ],
)
def test_bad_sizes_touch_nothing(pick, sizes, status, message):
    inputs, like = pick.prepare("N=4 M=3 step=1 z=1j")
    inputs["step"] = np.int32(sizes[-1])
    *outcome, outputs = pick.run(inputs, like, sizes)
    assert outcome == [status, message]
    assert (outputs["y"] == 77).all()


def test_input_out_of_range_touches_nothing(pick):
    inputs, like = pick.prepare("N=4 M=3 step=1 z=1j")
    inputs["at"][1, 0] = 4
    *outcome, outputs = pick.run(inputs, like, "N=4 M=3")
    assert outcome == ["OUT_OF_RANGE", "element 2 of 'at' is outside its declared range"]
    assert (outputs["y"] == 77).all()


def test_bad_tensors(tmp_path):
    add = Exported(tmp_path, EXAMPLES / "vector_views.ure", "c", "N=64")
    a, b = (HostMemory().put(np.zeros(16, np.float32), 0) for _ in range(2))

    def shifted(count):
        return type(a)(a.value + count)

    assert add.call([a, a, b], "N=8") == ("DONE", "")
    assert add.call([a, b, shifted(32)], "N=8") == ("DONE", "")
    assert add.call([None, None, None], "N=0") == ("DONE", "")
    for tensors, message in [
        ([a, None, b], "'B' is null"),
        ([a, b, shifted(28)], "output 'C' shares memory with 'A'"),
        ([shifted(2), a, b], "'A' is not aligned to its 4-byte elements"),
    ]:
        assert add.call(tensors, "N=8") == ("BAD_TENSOR", message)
    add.library.kernel_release()
    add.check("N=400000")


def test_a_call_like_the_one_before_follows_all_that_has_changed(write_spec, tmp_path):
    text = """kernel turn(x: c128[N], by: c128, count: i8) -> (y: c128[N]) {
        for i in 0..N { y[i] = by * x[i] + c128(f64(count)) }
    }"""
    turn = Exported(tmp_path, write_spec(text), "c", "N=64")
    memory, rng = HostMemory(), np.random.default_rng(1)
    arrays = rng.integers(9, size=(3, 40)).astype(np.complex128)
    places = [memory.put(array, skew) for skew, array in enumerate(arrays)]
    state, found = {"x": 0, "y": 1, "by": 2j, "count": 1, "N": 40}, np.empty(40, np.complex128)
    values = {"x": [0, 1, 2], "y": [0, 1, 2], "by": [1, 1j, 1 + 1j], "count": [0, -1]}
    values["N"] = [-1, 0, 7, 40]
    for name in rng.choice(list(values), 300):
        state[name] = rng.choice(values[name])
        x, y, by, count, n = state.values()
        scalars = by_value(np.complex128(by)), by_value(np.int8(count))
        status, _ = turn.call([places[x], *scalars, places[y]], f"N={n}")
        assert status == ("BAD_SIZES" if n < 0 else "BAD_TENSOR" if n and x == y else "DONE")
        if status == "DONE":
            arrays[y, :n] = by * arrays[x, :n] + count
        memory.get(places[y], found)
        np.testing.assert_array_equal(found, arrays[y])


def test_sizes_past_the_tiles_of_code_on_chip(tmp_path):
    lu = Exported(tmp_path, EXAMPLES / "lu.ure", "c", "B=8 N=16")
    assert "with its state on chip" in (tmp_path / "kernel.c").read_text()
    for sizes in "B=3 N=16", "B=2 N=17", "B=1 N=70", "B=1 N=0":
        lu.check(sizes)


def test_strict_math_is_exact_whatever_the_compilers_options(tmp_path):
    iir = Exported(tmp_path, EXAMPLES / "iir.ure", "c", "C=3 N=50", "--math strict")
    inputs, expected = iir.prepare("C=5 N=77 gain=0.3")
    assert iir.run(inputs, expected, "C=5 N=77")[2]["y"].tobytes() == expected["y"].tobytes()
    for option in "-ffast-math", "-ffinite-math-only":
        fast = subprocess.run(["cc", option, "-E", tmp_path / "kernel.c"], capture_output=True)
        assert b"export it with --math fast" in fast.stderr
    unsafe = ["gcc", "-funsafe-math-optimizations", "-E", tmp_path / "kernel.c"]
    assert b"export it with --math fast" in subprocess.run(unsafe, capture_output=True).stderr


def test_tables_that_calls_keep_follow_their_scalars(write_spec, tmp_path):
    text = (EXAMPLES / "fft.ure").read_text().replace("= -3.14159265358979323846", "= turn")
    spec = write_spec(text.replace("(x: c64[B, N])", "(x: c64[B, N], turn: f32)"))
    fft = Exported(tmp_path, spec, "c", "B=4", "-D STAGES=7")
    assert "&& !call->is_filled" in (tmp_path / "kernel.c").read_text()
    for sizes in "B=4 turn=3", "B=4 turn=3", "B=4 turn=-2", "B=5 turn=-2":
        fft.check(sizes)


def test_code_that_gcc_12_needs_an_option_for(tmp_path):
    spec = ROOT / "tests" / "correctness" / "narrow_minimum.ure"
    Exported(tmp_path, spec, "c", "P=5 N=26 M=2").check("P=7 N=9 M=4")


def test_the_host_works_out_reciprocals(tmp_path):
    spec = ROOT / "tests" / "correctness" / "steady_divisors.ure"
    exported = Exported(tmp_path, spec, "c", "N=259")
    for divisor in 7, 0, -1, -(2**31):
        exported.check(f"N=67 one=1 w={divisor}")


def check_opencl(tmp_path):
    (tmp_path / "pick.ure").write_text(PICK)
    pick = Exported(tmp_path, tmp_path / "pick.ure", "opencl", "N=64 M=64")
    pick.check("N=10 M=37 step=3 z=1-2j")
    inputs, like = pick.prepare("N=4 M=3 step=1 z=1j")
    assert pick.run(inputs, like, "N=6 M=3")[:2] == (
        "BAD_TENSOR",
        "'x' needs a buffer of 24 bytes in the queue's context",
    )


def test_opencl(tmp_path):
    """In a process of its own: the loader finds its drivers once, and tests/driver chooses one."""
    open_device("opencl")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        pool.submit(check_opencl, tmp_path).result()


def test_each_listed_size_gets_its_schedule(tmp_path):
    spec, sizes = EXAMPLES / "gemm.ure", ["M=64,4096", "K=64,4096", "N=4096"]
    systolix("build", spec, *sizes, "--target", "cuda", "-o", tmp_path)
    source = (tmp_path / "gemm.cu").read_text()
    for size in 64, 4096:
        schedule = systolix("explain", spec, f"M={size}", f"K={size}", "N=4096", "--target", "cuda")
        assert "".join(f"// {line}\n" for line in schedule.stdout.splitlines()) in source


WHICH_VARIANT = """
#include "iir.c"
int main(int count, char **words)
{
    int64_t C = atoi(words[1]), N = atoi(words[2]);
    iir(calloc(C * N, 4), calloc(C, 8), 1, calloc(C * N, 4), C, N);
    puts(sx_kept_0.call.variant->launches[0].symbol);
}
"""


def test_lopsided_calls_get_the_librarys_design_without_sizes(tmp_path):
    spec = EXAMPLES / "iir.ure"
    systolix("build", spec, "-o", tmp_path)
    source = (tmp_path / "iir.c").read_text()
    call("cc", "-xc", "-", "-lm", "-pthread", input=WHICH_VARIANT, cwd=tmp_path)
    names = set()
    for channels, length in (1, 300_001), (100_000, 9), (1000, 1000), (500_000, 2):
        names.add(name := re.search(r"iir_0_\d+", call(tmp_path / "a.out", channels, length))[0])
        schedule = systolix("explain", spec, f"C={channels}", f"N={length}", "--target", "c").stdout
        comment = "".join(f"// {line}\n" for line in schedule.splitlines())
        any_numbers = re.sub(r"\d+", r"\\d+", re.escape(comment))
        assert re.search(rf"{any_numbers}\nstatic sx_status sx_run_{name}\(", source), schedule
    assert len(names) == 4


def test_a_scalar_that_serves_as_a_size_chooses_the_variant(write_spec, tmp_path):
    spec = write_spec("""
        kernel heads(x: f32[N, 4096], count: u16 in 0..=4096) -> (y: f32[N]) {
            for i in 0..N { y[i] = sum(x[i, j] for j in 0..count) }
        }""")
    heads = Exported(tmp_path, spec, "c")
    assert "*(const uint16_t *)call->arguments[1]" in (tmp_path / "kernel.c").read_text()
    for rows, count in itertools.product((1, 70), (0, 1, 3, 64, 4096)):
        heads.check(f"N={rows} count={count}")


def test_a_kernel_in_rounds_is_exported_without_sizes(tmp_path):
    power = Exported(tmp_path, ROOT / "tests/rounds/power.ure", "c")
    for size in 1, 9, 200:
        power.check(f"N={size} steps=3")


def test_code_that_gains_nothing_from_alignment_is_exported_once(tmp_path):
    systolix("build", EXAMPLES / "fft.ure", "--target", "cuda", "-o", tmp_path)
    assert (tmp_path / "fft.cu").read_text().count("static const Variant ") == 1


def test_a_call_has_the_default_rounding_and_leaves_the_callers(tmp_path):
    systolix("build", EXAMPLES / "blas/axpy.ure", "N=1", "-o", tmp_path)
    (tmp_path / "main.c").write_text(
        '#include <fenv.h>\n#include "axpy.h"\n'
        "int main(void) { float x = 1e-9f, y = 1, z;\n"
        "for (int i = 0; i < 6; i++) { int mode = i / 2 == 1 ? FE_UPWARD : FE_TONEAREST;\n"
        "if (fesetround(mode) || axpy(1, &x, &y, &z, 1) || z != 1 || fegetround() != mode)\n"
        "return 1; } }\n"
    )
    call("cc", "axpy.c", "main.c", "-lm", "-pthread", cwd=tmp_path)
    call(tmp_path / "a.out")


@pytest.mark.skipif(not shutil.which("clang"), reason="no clang")
def test_clang_is_quiet_about_loops_that_stay_scalar(write_spec, tmp_path):
    spec = write_spec("""kernel horner(c: c64[K], z: c64[N]) -> (y: f32[N]) {
        for n in 0..N {
            for k in 0..=K { P[n, k] = k == 0 ? c64(0, 0) : P[n, k - 1] * z[n] + c[k - 1] }
            y[n] = abs(P[n, K])
        }
    }""")
    Exported(tmp_path, spec, "c", "K=4 N=64", compiler="clang").check("K=3 N=9")


def test_a_header_may_be_included_as_c(pick):
    text = 'extern "C" {\n#include "kernel.h"\n}\n'
    call("c++", "-fsyntax-only", "-xc++", "-", input=text, cwd=pick.folder)


def test_two_exports_link_into_one_program(tmp_path):
    for prefix, type_name in ("s", "f32"), ("d", "f64"):
        words = ["M=2", "K=2", "N=2", "-D", f"T={type_name}", "--prefix", prefix]
        systolix("build", EXAMPLES / "gemm.ure", *words, "-o", tmp_path)
    (tmp_path / "main.cpp").write_text(
        '#include "sgemm.h"\n#include "dgemm.h"\n'
        "int main() { float a = 3, b; double c = 4, d;\n"
        "return sgemm(&a, &a, &b, 1, 1, 1) || dgemm(&c, &c, &d, 1, 1, 1) || b + d != 25; }\n"
    )
    call("cc", "sgemm.c", "dgemm.c", "main.cpp", "-lm", "-pthread", cwd=tmp_path)
    call(tmp_path / "a.out")


@pytest.mark.parametrize("name", "exp register sx_run call_fail Call i64 f32x4 uint8_t EOF".split())
def test_a_name_that_c_has_is_refused(write_spec, tmp_path, name):
    spec = write_spec(f"kernel {name}(x: f32[1]) -> (y: f32[1]) {{ y[0] = x[0] }}")
    done = systolix("build", spec, "-o", tmp_path / "out", status=1)
    assert "kernel.ure:1:" in done.stderr and "[name-taken]" in done.stderr
    assert not (tmp_path / "out").exists()
    systolix("build", spec, "--prefix", "my_", "-o", tmp_path / "out")


def test_a_header_may_not_hide_the_systems(write_spec, tmp_path):
    spec = write_spec((EXAMPLES / "iir.ure").read_text(), "signal.ure")
    assert "signal.h would hide" in systolix("build", spec, "-o", tmp_path, status=1).stderr


def test_files_that_differ_by_a_first_digit_stay_apart(write_spec, tmp_path):
    for name in "2mm", "3mm":
        spec = write_spec((EXAMPLES / "iir.ure").read_text(), f"{name}.ure")
        systolix("build", spec, "C=1", "N=1", "-o", tmp_path)
        assert f"{name}.ure" in (tmp_path / f"_{name}.h").read_text()


def test_a_users_file_is_not_replaced(tmp_path):
    (tmp_path / "iir.c").write_text("int main;")
    assert "[not-ours]" in systolix("build", EXAMPLES / "iir.ure", "-o", tmp_path, status=1).stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["int main;"]
    for _ in range(2):
        systolix("build", EXAMPLES / "iir.ure", "-o", tmp_path, "--name", "filter")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("build gemm.ure", "'build' needs -o DIR"),
        ("build gemm.ure M=1,2 N=1,2,3 -o out", "'N=1,2,3' lists 3 values, and another size 2"),
        ("build gemm.ure M=1,2 --target fpga -o out", "an FPGA holds one design"),
        ("build gemm.ure Z=1 -o out", "no parameter or size 'Z'"),
        ("build gemm.ure --prefix a-b -o out", "--prefix needs what a name in C may start with"),
        ("embed api/gemm.c -o api", "api is no plain file"),
        ("emit gemm.ure -o out", "are for 'build' and 'embed'"),
    ],
)
def test_usage(words, message):
    assert message in systolix(*words.split(), status=2, cwd=EXAMPLES).stderr


def embed(folder, text, name="main.c", **options):
    (folder / name).write_bytes(text.encode())
    words = ["N=4", "--name", "main", "-o", "gen/out.c"]
    return systolix("embed", name, *words, cwd=folder, **options)


@pytest.mark.parametrize(
    ("name", "text"),
    [("main.c", PROGRAM), ('a"b\\\n??).c', "\ufeff" + PROGRAM.replace("\n", "\r\n"))],
    ids=["plain", "odd name, BOM and CRLF"],
)
def test_embedded_kernels_are_functions(tmp_path, name, text):
    embed(tmp_path, text, name)
    sources = ["gen/out.c", "gen/out_kernels.c"]
    warnings = "-Wall -Wextra -Wconversion -Wshadow -Wcast-qual -Wundef -Werror".split()
    call("cc", "-std=c11", *warnings, *sources, "-lm", "-pthread", cwd=tmp_path)
    assert call(tmp_path / "a.out") == "400 26 /* output 'y' shares memory with 'x'\n"


def test_the_c_compilers_diagnostics_keep_the_users_lines(tmp_path):
    embed(tmp_path, PROGRAM.replace("total(out, &t, N)", "total(out, &t)"))
    done = subprocess.run(["cc", "-c", "gen/out.c"], cwd=tmp_path, capture_output=True, text=True)
    assert "main.c:24:" in done.stderr and "main.c:17:" in done.stderr
    assert "out.c" not in done.stderr


@pytest.mark.parametrize(
    ("old", "new", "place", "name"),
    [
        ("sum(x[i]", "sum(x[i + 1]", "18:25", "out-of-bounds"),
        ("by * x[i]", "by * x[i];", "12:34", "bad-character"),
        ("#pragma systolix end\n", "", "8:1", "unclosed-block"),
        ("#pragma systolix begin\nconst", "const", "14:1", "unopened-block"),
        ("#define N 4", "#define N\0", "2:10", "bad-encoding"),
        ("begin  //", "start  //", "16:24", "bad-pragma"),
    ],
)
def test_our_diagnostics_keep_the_users_lines(tmp_path, old, new, place, name):
    message = embed(tmp_path, PROGRAM.replace(old, new), status=1).stderr
    assert message.startswith(f"main.c:{place}: error:") and f"[{name}]" in message


def block(name, type_name="f32", comment=""):
    kernel = (
        f"kernel {name}(x: {type_name}[N]) -> (y: {type_name}) {{ y = sum(x[i] for i in 0..N) }}"
    )
    return f"#pragma systolix begin\n{comment}\n{kernel}\n#pragma systolix end"


# Defining the macro after a standard header would be an error.
SCOPES = f"""\
static const char first[] = "{{";
#ifndef __cplusplus
#define _POSIX_C_SOURCE 200112L
#endif
#ifdef __cplusplus
extern "C" {{
#endif
{block("plain", "c64")}
#ifdef __cplusplus
}}
namespace outer
{{
enum {{ MILLION = 1'000'000 }}; namespace inner {{
#define INSIDE }}
{block("nested", "c64")}
}}}}
namespace other {{
{block("beside", "i64")}
}}
#endif
CHECK
int main(void)
{{
    sx_c64 z = 2, w;
    int64_t n = 3, m = 0;
#ifdef __cplusplus
    if (outer::inner::nested(&z, &w, 1) != SX_DONE || other::beside(&n, &m, 1) || m != 3)
        return 1;
#endif
    return plain(&z, &w, 1) || w != z || !*first || m > n;
}}
"""

CONDITIONS = f"""\
#if 0 // old
{block("twice", comment="# if it's old")}
#ifdef ANY
#else
{block("twice")}
#endif
#pragma systolix start
#pragma systolix begin
#elif (1)
CHECK
{block("twice")}
#else
{block("twice")}
#endif
#if 0 || UNDEFINED
{block("hidden")}
#else
CHECK
static int hidden;
#endif
CHECK
int main(void) {{ float x = 1, y; return twice(&x, &y, 1) || y != 1 || hidden; }}
"""


@pytest.mark.parametrize(
    ("text", "languages"), [(SCOPES, ["c", "c++"]), (CONDITIONS, ["c"])], ids=["scopes", "#if"]
)
def test_blocks_in_scopes_and_under_conditions(tmp_path, text, languages):
    lines = enumerate(text.splitlines(keepends=True), 1)
    check = "extern char line_is_kept[__LINE__ == {} ? 1 : -1];"
    embed(tmp_path, "".join(line.replace("CHECK", check.format(n)) for n, line in lines))
    call("cc", "-c", "gen/out_kernels.c", cwd=tmp_path)
    for language in languages:
        words = "out_kernels.o", "-x", language, "gen/out.c", "-lm", "-pthread"
        call("cc", "-Werror", *words, cwd=tmp_path)
        call(tmp_path / "a.out")


def test_other_verbs_read_a_c_file(write_spec):
    done = systolix("run", write_spec(PROGRAM, "main.c"), "--kernel", "total", "N=9", "--check")
    assert "check passed" in done.stdout


def test_embed_keeps_its_input(tmp_path):
    (tmp_path / "main.c").write_text(PROGRAM)
    assert (
        "[not-ours]" in systolix("embed", "main.c", "-o", "main.c", cwd=tmp_path, status=1).stderr
    )
    assert (tmp_path / "main.c").read_text() == PROGRAM
