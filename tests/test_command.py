"""The command: its verbs, options, exit statuses and messages."""

import json
import math
import os
import re
import resource
import shutil
import subprocess

import numpy as np
import pytest
from conftest import BUILD, COMMAND, EXAMPLES, ROOT, Device, systolix

GEMM = EXAMPLES / "gemm.ure"
SMALL = ["M=3", "N=5", "K=7"]
cpu, interp = Device("cpu"), Device("interp")

TWO_KERNELS = """
kernel twice(x: i32[N]) -> (y: i32[N]) { for i in 0..N { y[i] = 2 * x[i] } }
kernel split(x: i32[N]) -> (low: i32[N], high: i32[N]) {
    for i in 0..N { low[i] = x[i] % 10  high[i] = x[i] / 10 }
}
"""


def test_help_and_version():
    assert "systolix bench" in systolix("--help").stdout
    assert systolix("run", "-h").stdout == systolix("--help").stdout
    version = re.search(r"Systolix VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]
    assert systolix("--version").stdout == f"systolix {version}\n"


@pytest.mark.parametrize(
    "words, message",
    [
        ([], "expected a command"),
        (["walk"], "no command 'walk'"),
        (["run"], "needs a .ure file"),
        (["run", GEMM, "--speed"], "no option '--speed'"),
        (["run", GEMM, "--device"], "'--device' needs a value"),
        (["run", GEMM, "--math", "exact"], "no math mode 'exact'"),
        (["run", GEMM, "a.npy"], "expected NAME=VALUE, not 'a.npy'"),
        (["run", GEMM, "-D", "T"], "expected NAME=VALUE, not 'T'"),
        (["run", GEMM, "M=3"], "these sizes: K=SIZE N=SIZE"),
        (["run", GEMM, "A=a.npy", "N=3"], "input 'B' is missing"),
        (["run", GEMM, "M=3", "M=3"], "'M' is given twice"),
        (["run", GEMM, "M=-1"], "size M needs a whole number"),
        (["run", GEMM, "T=f64"], "no parameter or size 'T'"),
        (["run", GEMM, "--kernel", "gem"], "one of: gemm"),
        (["run", GEMM, "--device", "abacus"], "abacus"),
        (["run", GEMM, "--device", "cpu", "--target", "cuda"], "[target-mismatch]"),
        (["run", EXAMPLES / "iir.ure", "C=1", "N=2"], "add gain=VALUE"),
        (["run", EXAMPLES / "iir.ure", "C=1", "N=2", "gain=0,5"], "f32, not '0,5'"),
        (["run", EXAMPLES / "qr.ure", "Q=q.npy", "R=q.npy"], "both go to q.npy"),
        (["emit", GEMM, "--target", "abacus"], "[unknown-target]"),
        (["emit", GEMM, "--arch", "sm_1"], "[unknown-arch]"),
        (["emit", GEMM, "--check"], "--check is for"),
        (["bench", GEMM, "--runs", "0"], "--runs needs"),
    ],
)
def test_usage(words, message):
    assert message in systolix(*words, status=2).stderr


@pytest.mark.parametrize(
    "words, messages",
    [
        (["check", "absent.ure"], ["absent.ure", "No such file"]),
        (["run", GEMM, "A=absent.npy", "B=absent.npy"], ["absent.npy", "No such file"]),
        (["run", GEMM, *SMALL, "--device", "cuda:63"], ["[no-device]"]),
        (["run", EXAMPLES / "qr.ure", "B=1", "M=2", "N=3"], ["qr.ure:3:", "M = 2", "N = 3"]),
        (["run", GEMM, f"M={2**48}", "N=1", "K=1"], ["[size-too-large]"]),
        (["run", GEMM, f"M={2**22}", f"N={2**22}", "K=1"], ["[no-memory]"]),
        (["explain", GEMM, "--device", "interp"], ["[no-target]"]),
    ],
)
def test_fault(words, messages):
    stderr = systolix(*words, status=1).stderr
    assert all(message in stderr for message in messages), stderr


def test_devices():
    listed = json.loads(systolix("devices", "--json").stdout)
    names = [entry["name"] for entry in listed]
    assert next(name for name in names if not name.startswith("cuda")) == "cpu"
    assert names[-1] == "interp"
    assert [line.split()[0] for line in systolix("devices").stdout.splitlines()] == names


def test_shapes_that_disagree(tmp_path):
    np.save(tmp_path / "a.npy", np.ones((3, 7)))
    np.save(tmp_path / "b.npy", np.ones((6, 5)))
    message = cpu("run", GEMM, "A=a.npy", "B=b.npy", cwd=tmp_path, status=1).stderr
    assert "'B' (b.npy) has shape [6, 5], but must have [7, 5]" in message
    assert "K = 7, from dimension 1 of 'A' (a.npy)" in message


def test_choosing_a_kernel(write_spec, tmp_path):
    spec = write_spec(TWO_KERNELS)
    assert "one of: twice, split" in cpu("run", spec, "N=1", status=2).stderr
    (y,) = cpu.run(tmp_path, spec, {"x": np.array([4, 21])}, ["y"], "--kernel", "twice")
    assert y.tolist() == [8, 42]
    assert systolix("check", spec).stdout.count("is well formed") == 2


@pytest.mark.parametrize(
    "element, text, expected",
    [
        ("bool", "true", True),
        ("i8", "-128", -128),
        ("u64", str(2**64 - 1), 2**64 - 1),
        ("u32", "0xff", 255),
        ("i32", "010", 10),
        ("f16", "-1.5e1", -15),
        ("f64", "0.1", 0.1),
        ("f32", "-inf", -math.inf),
        ("c64", "1-2j", 1 - 2j),
        ("c128", "3j", 3j),
        ("i8", "128", None),
        ("u64", "-1", None),
        ("u64", str(2**64), None),
        ("i32", "1.5", None),
        ("f32", "1j", None),
    ],
)
def test_scalars(write_spec, tmp_path, element, text, expected):
    spec = write_spec(f"kernel echo(s: {element}) -> (y: {element}[1]) {{ y[0] = s }}")
    if expected is None:
        assert "'s'" in interp("run", spec, f"s={text}", status=2).stderr
    else:
        assert interp.run(tmp_path, spec, {"s": text}, ["y"])[0].tolist() == [expected]


def test_scalar_as_a_size(any_device, write_spec):
    spec = write_spec("""
        kernel head(x: f32[N], n: i32 in 0..=N) -> (y: i32[n]) {
            for i in 0..n { y[i] = i32(i) }
        }""")
    assert any_device("run", spec, "N=9", "n=3").stdout == "y: i32[3] = 0, 1, 2\n"
    message = any_device("run", spec, "N=9", "n=10", status=1).stderr
    assert "'n' is 10, outside its declared range 0..10" in message


def test_element_outside_its_range(any_device, write_spec, tmp_path):
    spec = write_spec("""
        kernel pick(x: f32[N], at: i32[A, B] in 0..N) -> (y: f32[A, B]) {
            for a in 0..A, b in 0..B { y[a, b] = x[at[a, b]] }
        }""")
    np.save(tmp_path / "x.npy", np.ones(4))
    np.save(tmp_path / "at.npy", np.array([[0, 3, 1], [2, 4, 1]]))
    done = any_device("run", spec, "x=x.npy", "at=at.npy", "y=y.npy", cwd=tmp_path, status=1)
    assert "at[1, 1]" in done.stderr
    assert "[out-of-range]" in done.stderr
    assert not (tmp_path / "y.npy").exists()


@pytest.mark.parametrize(
    ("name", "bad", "place"),
    [
        ("i8", -1, 0),
        ("u8", 200, 4095),
        ("i16", 5, 4096),
        ("i64", -(1 << 40), 9000),
        ("u64", 1 << 63, 8191),
    ],
)
def test_the_first_of_several_outside_their_range(device, write_spec, tmp_path, name, bad, place):
    spec = write_spec(f"""
        kernel copy(at: {name}[P] in 0..5) -> (y: {name}[P]) {{
            for p in 0..P {{ y[p] = at[p] }}
        }}""")
    at = np.arange(9001).astype(f"{name[0]}{int(name[1:]) // 8}") & 3
    at[place::1000] = bad
    np.save(tmp_path / "at.npy", at)
    done = device("run", spec, "at=at.npy", cwd=tmp_path, status=1)
    assert f"at[{place}] is {bad}" in done.stderr


def test_random_data(write_spec, tmp_path):
    spec = write_spec("""
        kernel show(a: f32[N], b: f32[N], c: i8[N] in -2..=N) -> (x: f32[N], y: f32[N], z: i8[N]) {
            for i in 0..N { x[i] = a[i]  y[i] = b[i]  z[i] = c[i] }
        }""")
    n = 400_000
    x, y, z = cpu.run(tmp_path, spec, {"N": n}, "xyz")
    for limit in (-3.6, -2, -0.5, 0, 0.1, 1, 3):
        share = (1 + math.erf(limit / math.sqrt(2))) / 2
        assert abs(np.mean(x < limit) - share) < 4 * math.sqrt(share * (1 - share) / n)
    assert abs(np.mean(x * y)) < 0.01
    assert set(z) == set(range(-2, 128))
    assert np.array_equal(cpu.run(tmp_path, spec, {"N": n}, "x")[0], x)
    assert not np.array_equal(cpu.run(tmp_path, spec, {"N": n}, "x", "--seed", 1)[0], x)


def test_bench(any_device):
    words = ["bench", EXAMPLES / "iir.ure", "C=3", "N=9", "--runs", 4, "--check"]
    result = json.loads(any_device(*words, "--json", "--show-code").stdout)
    assert 0 <= result["min_seconds"] <= result["seconds"] <= result["max_seconds"]
    assert result["device"].startswith(any_device.name)
    assert (result["runs"], result["sizes"]) == (4, {"C": 3, "N": 9})
    assert result["check"]["checked"] == 27
    assert result["workspace_bytes"] >= 0
    assert "the median of 4 runs" in any_device(*words).stdout


def test_emit_gives_the_code_of_a_run(device):
    assert device("emit", GEMM, *SMALL).stdout in device("run", GEMM, *SMALL, "--show-code").stdout


def test_show_phases():
    stderr = cpu("run", GEMM, *SMALL, "--show-phases").stderr
    phases = re.findall(r"^==== (\S+): [\d.]+ ms$", stderr, re.MULTILINE)
    expected = ["parse", "prove", "schedule", "lower", "emit", "compile"]
    assert [phase for phase in phases if phase in expected] == expected


@pytest.mark.parametrize("target", ["c", "cuda"])
@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.ure")), ids=lambda path: path.stem)
def test_explained_schedule_gives_the_same_code(path, target, tmp_path):
    schedule = tmp_path / "schedule.ure"
    schedule.write_text(systolix("explain", path, "--target", target).stdout)
    automatic = systolix("emit", path, "--target", target).stdout
    assert systolix("emit", path, "--target", target, "--schedule", schedule).stdout == automatic


@pytest.mark.parametrize(
    "requirement", ["M % 7 == 0 && N % M == 0", "M == 2 * N + 1", "N < M && M <= 10", "M == 1000"]
)
def test_typical_sizes_meet_requirements(write_spec, requirement):
    spec = write_spec(f"""
        kernel first(x: f32[M, N]) -> (y: f32[M]) {{
            require N >= 1 && {requirement}
            for i in 0..M {{ y[i] = x[i, 0] }}
        }}""")
    assert "schedule first" in systolix("explain", spec, "--target", "c").stdout


def test_choosing_a_schedule(write_spec):
    def schedule(target, tile):
        return f"schedule gemm {target} {{ tile i by {tile} as ii }}\n"

    def explain(target, *words, status=0):
        done = systolix("explain", spec, "--target", target, *words, status=status)
        return done.stdout + done.stderr

    spec = write_spec(GEMM.read_text() + schedule("", 3) + schedule("on cuda", 5))
    assert "tile i by 3" in explain("c")
    assert "tile i by 5" in explain("cuda")
    separate = write_spec(schedule("on cpu", 7), "separate.ure")
    assert "tile i by 7" in explain("c", "--schedule", separate)
    assert "no schedule for kernel 'gemm' on cuda" in explain(
        "cuda", "--schedule", separate, status=1
    )
    checked = systolix("check", spec, "--target", "cuda", "--schedule", separate, status=1)
    assert "[no-schedule]" in checked.stderr
    write_spec(schedule("on cpu", 7) + schedule("on c", 9), "separate.ure")
    assert "[duplicate-schedule]" in explain("c", "--schedule", separate, status=1)
    write_spec(GEMM.read_text() + schedule("on cdua", 5))
    assert "warning: this schedule is never used" in explain("cuda")


def test_check_refuses_an_illegal_schedule(write_spec):
    spec = write_spec((EXAMPLES / "iir.ure").read_text() + "schedule iir on cuda { blocks t }")
    assert "kernel.ure:7:" in systolix("check", spec, status=1).stderr


def limit_file_size():
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))


@pytest.mark.parametrize(
    "words, options, cause",
    [
        (["high=absent/high.npy", "--device", "cpu"], {}, "absent/high.npy"),
        (["high=/dev/full", "--device", "cpu"], {}, "No space"),
        (["high=.", "--device", "cpu"], {}, "directory"),
        (["--device", "interp"], {"preexec_fn": limit_file_size}, "too large"),
        (["--device", "cpu"], {"env": {"CC": "absent-compiler"}}, "absent-compiler"),
    ],
)
def test_failure_leaves_outputs_as_they_were(write_spec, tmp_path, words, options, cause):
    spec = write_spec(TWO_KERNELS)
    (tmp_path / "low.npy").write_text("precious")
    line = ["run", spec, "--kernel", "split", "N=999", "low=low.npy", *words]
    assert cause in systolix(*line, cwd=tmp_path, status=1, **options).stderr
    assert (tmp_path / "low.npy").read_text() == "precious"
    assert sorted(os.listdir(tmp_path)) == ["kernel.ure", "low.npy"]


def test_output_may_replace_its_input_file(write_spec, tmp_path):
    np.save(tmp_path / "x.npy", np.array([1, 2], np.int32))
    cpu("run", write_spec(TWO_KERNELS), "--kernel", "twice", "x=x.npy", "y=x.npy", cwd=tmp_path)
    assert np.load(tmp_path / "x.npy").tolist() == [2, 4]


def test_full_standard_output():
    with open("/dev/full", "w") as full:
        done = subprocess.run([COMMAND, "--help"], stdout=full, stderr=subprocess.PIPE, check=False)
    assert (done.returncode, b"standard output" in done.stderr) == (1, True)


def test_c_example_runs_from_another_folder(any_device, tmp_path):
    for folder, pattern in (("bin", "example_gemm"), ("lib", "lib*.so.*")):
        (tmp_path / folder).mkdir()
        for path in (BUILD / folder).glob(pattern):
            if "nvrtc" in path.name:
                (tmp_path / folder / path.name).symlink_to(path)
            else:
                shutil.copy(path, tmp_path / folder)
    line = [tmp_path / "bin" / "example_gemm", any_device.name]
    printed = subprocess.check_output(line, env={**os.environ, **any_device.env}, timeout=300)
    assert printed == b"58 64\n139 154\n"


def test_library_exports_only_its_api():
    listing = subprocess.check_output(
        ["nm", "-D", "--defined-only", BUILD / "lib/libsystolix.so.0"]
    )
    header = (ROOT / "include" / "systolix.h").read_text()
    declared = re.findall(r"^(?!static|//)\w.*?\b(sx_\w+)\(", header, re.MULTILINE)
    assert sorted(listing.decode().split()[2::3]) == sorted(declared)
