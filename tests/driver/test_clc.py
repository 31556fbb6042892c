"""`systolix clc`: logs, options, the cache, and the PTX, none of which needs a GPU."""

import re
import shutil
import subprocess

import pytest
from conftest import BUILD, COMMAND, EXAMPLES, ROOT, systolix

pytestmark = pytest.mark.skipif(
    not (BUILD / "bin" / "systolix-clc").exists(), reason="the driver was not built"
)


@pytest.fixture
def clc(tmp_path):
    def run(source, *words, **options):
        (tmp_path / "k.cl").write_bytes(source.encode())
        return systolix("clc", "k.cl", *words, cwd=tmp_path, **options)

    return run


def accesses(ptx):
    """The loads and stores in the PTX, but for those of parameters."""
    return re.findall(r"^\s((?:ld|st)\.(?!param)[\w.]+)", ptx, re.M)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("\ufeff// é\r\nkernel void k() {\r\n\tx = 1;\r\n}", "k.cl:3:2: error: use of undeclared"),
        (
            "int f(int);\nkernel void k(global int *p) {\n*p = f(1);\n}",
            "k.cl:3:6: error: 'f' is used, but nothing defines it [undefined]",
        ),
        (
            "\nint f(int n) { return n ? f(n - 1) * n : 1; }\n"
            "kernel void k(global int *p) { *p = f(*p); }",
            "k.cl:2:1: error: 'f' calls itself",
        ),
        ("int n[1 << 25];\nkernel void k() { n[0]++; }", "[large-variables]"),
        ('kernel void k() { __asm__ volatile("exit;"); }', "[assembly]"),
        ("typedef struct { int a[999]; } S;\nkernel void k(S s) {}", "[large-arguments]"),
        ("#pragma clang __debug crash", "[compiler-crashed]"),
    ],
)
def test_errors_name_their_place(clc, source, expected):
    assert expected in clc(source, "--target", "cpu", "-cl-std=CL2.0", status=1).stderr


@pytest.mark.parametrize(
    "words", [["-load"], ["-cl-std=CL2.5"], ["-I"], ["--target", "fpga"], ["--local", "64,64"]]
)
def test_bad_options_are_usage_errors(words):
    assert words[-1] in systolix("clc", "absent.cl", *words, status=2).stderr


def test_missing_front_end_is_named(clc):
    done = clc("", "--target", "cpu", env={"SYSTOLIX_CLANG": "/absent"}, status=1)
    assert "cannot run /absent" in done.stderr


@pytest.mark.parametrize(
    ("helper", "expected"),
    [
        (None, "cannot start the OpenCL C compiler"),
        ("exit 127", "did not start"),
        (
            "head -c8 /dev/zero >&0; echo last words >&2",
            "last words\nerror: the OpenCL C compiler crashed",
        ),
    ],
)
def test_helper_that_fails_is_an_error(tmp_path, helper, expected):
    command = shutil.copy(COMMAND, tmp_path)
    if helper:
        (tmp_path / "systolix-clc").write_text(f"#!/bin/sh\n{helper}\n")
        (tmp_path / "systolix-clc").chmod(0o755)
    line = [command, "clc", "/dev/null", "--target", "cpu"]
    done = subprocess.run(line, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert expected in done.stderr


@pytest.mark.parametrize("version", ["1.0", "1.2", "3.0"])
def test_versions_and_extensions_have_macros(clc, version):
    source = f"""
        #pragma OPENCL EXTENSION cl_khr_subgroups : enable
        #if __OPENCL_C_VERSION__ != {version.replace(".", "")}0 || __OPENCL_VERSION__ != 300
        #error version
        #elif !cl_khr_fp16 || !cl_khr_subgroup_shuffle || defined cl_khr_gl_sharing
        #error extensions
        #elif __opencl_c_generic_address_space != (__OPENCL_C_VERSION__ == 300)
        #error features
        #endif
        constant char text[] = TEXT;
        constant char check[sizeof text == sizeof "a b" ? 1 : -1] = {{0}};
    """
    assert not clc(source, "--target", "cpu", f"-cl-std=CL{version}", '-DTEXT="a b"').stderr


def test_cache_covers_headers(clc, tmp_path):
    source = '#include "n.h"\n#pragma message N\n'
    (tmp_path / "first").mkdir()
    (tmp_path / "second dir").mkdir()

    def message():
        return clc(source, "--target", "cpu", "-I", "first", "-I", "second dir").stderr

    for folder, text in [("second dir", "old"), ("second dir", "new"), ("first", "hides")]:
        (tmp_path / folder / "n.h").write_text(f'#define N "{text}"')
        assert f"warning: {text}" in message()
        assert f"warning: {text}" in message()


def test_cached_program_needs_no_compiler(clc, tmp_path):
    clang = tmp_path / "clang"
    clang.write_text('#!/bin/sh\nread line <"$0.works" && exec "$line" "$@"\n')
    clang.chmod(0o755)
    works = tmp_path / "clang.works"
    works.write_text(f"{shutil.which('clang-22')}\n")
    words, env = ["--target", "cpu", "-o"], {"SYSTOLIX_CLANG": str(clang)}
    clc("kernel void k() {}", *words, "cold", env=env)
    works.unlink()
    clc("kernel void k() {}", *words, "cached", env=env)
    assert (tmp_path / "cold").read_bytes() == (tmp_path / "cached").read_bytes()
    clc("kernel void other() {}", *words, "none", env=env, status=1)


@pytest.mark.parametrize(("target", "entry"), [("cpu", "kernel.k:"), ("cuda", ".entry k(")])
def test_phases_and_code_are_shown(clc, target, entry):
    source = "kernel void k(global int *p) { *p = 1; } kernel void other() {}"
    done = clc(source, "--target", target, "--show-phases", "--show-code", "--kernel", "k")
    phases = re.findall(r"^==== (.+): [\d.]+ ms$", done.stderr, re.M)
    assert (phases[0], phases[-1]) == ("front end", "generate")
    assert entry in done.stdout
    assert "other" not in done.stdout


def test_each_view_is_one_instruction(clc):
    views = {"float": 4, "int": 4, "double": 2, "short": 8, "uchar": 16, "half": 8}
    source = '#pragma OPENCL EXTENSION cl_khr_fp16 : enable\n#include "systolix_views.h"\n'
    for name, lanes in views.items():
        source += f"""
            kernel void of_{name}(global {name} *to, global const {name} *from, int i, int j) {{
                local {name} shared[1024] VIEWABLE({name}{lanes});
                {name} own[{lanes}] VIEWABLE({name}{lanes});
                PRIVATE_VIEW({name}{lanes}, own[0]) = GLOBAL_VIEW(const {name}{lanes}, from[i]);
                own[1] += PRIVATE_VIEW({name}{lanes}, own[0]).x;
                LOCAL_VIEW({name}{lanes}, shared[i]) = PRIVATE_VIEW({name}{lanes}, own[0]);
                barrier(CLK_LOCAL_MEM_FENCE);
                GLOBAL_VIEW({name}{lanes}, to[i]) = LOCAL_VIEW({name}{lanes}, shared[j]);
            }}"""
    ptx = clc(source, "--target", "cuda", "--show-code", "-I", ROOT / "include").stdout
    kernels = ptx.split(".entry")[1:]
    assert len(kernels) == len(views)
    for kernel in kernels:
        assert [re.sub(r"\.(v4\.b32|v2\.b64)$", " 128", access) for access in accesses(kernel)] == [
            "ld.global.nc 128",
            "st.shared 128",
            "ld.shared 128",
            "st.global 128",
        ]


def test_view_of_other_elements_is_refused(clc):
    source = """#include "systolix_views.h"
        kernel void k(global short *p) { GLOBAL_VIEW(float4, p[0]) = 0; }"""
    done = clc(source, "--target", "cpu", "-I", ROOT / "include", status=1)
    assert "SYSTOLIX_LANES_ARE_ELEMENTS" in done.stderr


def test_launch_facts_reach_the_ptx(clc):
    source = """kernel void k(global float *to, global float *from, constant float *scale) {
        size_t i = get_global_id(0);
        vstore4(vload4(i, from) * *scale, i, to);
    }"""
    ptx = clc(source, "--arch", "sm_80", "--show-code", "--local", "128").stdout
    assert sorted(accesses(ptx)) == ["ld.global.nc.b32", "ld.global.nc.v4.b32", "st.global.v4.b32"]
    assert ".reqntid 128, 1, 1" in ptx
    assert ".target sm_80\n" in ptx
    assert re.search(r'\.file\s+1 ".*k\.cl"', ptx)


def test_private_table_lies_in_registers_and_offsets_are_constants(clc):
    source = """kernel void k(global uint *out, global const uint *in, uint at) {
        uint w[80];
        for (int t = 0; t < 80; t++)
            w[t] = t < 16 ? in[at + t] : rotate(w[t - 3] ^ w[t - 8] ^ w[t - 16], 1u);
        *out = w[79] + w[78] + w[77];
    }"""
    ptx = clc(source, "--target", "cuda", "--show-code").stdout
    assert ".local" not in ptx
    assert len(set(re.findall(r"ld\.global.*\[(%rd\d+)", ptx))) == 1


def test_old_sloppiness_is_only_a_warning(clc):
    source = "kernel void k(global float *p) { global float4 *v = p; *v = 0; }"
    assert "warning: incompatible pointer" in clc(source, "--target", "cpu").stderr
    clc(source, "--target", "cpu", "-Werror", status=1)


@pytest.mark.skipif(not shutil.which("ptxas"), reason="no ptxas")
def test_ladder_keeps_its_tiles_in_registers(clc, tmp_path):
    source = (EXAMPLES / "opencl" / "matmul.cl").read_text()
    words = "--target", "cuda", "--show-code", "--kernel", "vectors", "-I", ROOT / "include"
    (tmp_path / "k.ptx").write_text(ptx := clc(source, *words).stdout)
    assert re.findall(r"ld\.global\S*", ptx) == ["ld.global.nc.v4.b32"] * 4
    line = ["ptxas", "-v", "-arch", "sm_90", "k.ptx"]
    report = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    assert " 0 bytes stack frame" in report
