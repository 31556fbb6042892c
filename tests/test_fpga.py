"""FPGA designs as they are planned and printed. vendor/test_fpga_emulator.py runs them."""

import re
import subprocess

import pytest
from conftest import EXAMPLES, systolix

FULL_SIZES = {
    "gemm": "M=10240 N=8192 K=16384",
    "conv": "N=4 CI=256 CO=256 H=66 W=66 KY=3 KX=3",
    "capsule": "N=4000 CI=32 CO=32 H=15 W=15 KY=3 KX=3",
    "pairhmm": "G=64 R=32 H=32 L=127 W=255",
    "qr": "B=4096 M=128 N=128",
}
MAPPINGS = {
    "on a systolic array": ["gemm", "gemm_bf16", "gemm_systolic", "conv", "capsule"],
    "on a linear array": ["pairhmm", "smith_waterman"],
    "as one pipeline": ["qr", "lu", "iir", "trsm", "fft", "vector_views"],
}


def on_fpga(verb, name, *words):
    return systolix(verb, EXAMPLES / f"{name}.ure", "--target", "fpga", *words).stdout


def as_scheduled(verb, name, sizes=None):
    schedule = EXAMPLES / "fpga" / f"{name}.ure"
    return on_fpga(verb, name, *(sizes or FULL_SIZES[name]).split(), "--schedule", schedule)


def figure(text, pattern):
    return float(re.search(pattern.replace("_", r"([\d.]+)"), text)[1])


def kernels(source):
    """The text of each stage, by the end of its name."""
    device_part = source.split("\n#else // ")[0]
    found = re.findall(r"(?:^__attr.*\n)+kernel void systolix_(?:.*\n)+?}\n", device_part, re.M)
    return {re.search(r"_\d+_\d+_(\w+)\(", text)[1]: text for text in found}


@pytest.mark.parametrize(
    ("mapping", "name"), [(mapping, name) for mapping in MAPPINGS for name in MAPPINGS[mapping]]
)
def test_automatic_schedule_round_trips(write_spec, mapping, name):
    text = on_fpga("explain", name)
    assert mapping in text
    assert "Modelled for arria10" in text
    assert on_fpga("explain", name, "--schedule", write_spec(text)) == text


@pytest.mark.parametrize("name", ["gemm", "conv", "capsule", "pairhmm"])
def test_example_arrays_are_kept_busy(name):
    assert figure(as_scheduled("explain", name), "busy in _%") >= 96


def test_gemm_is_modelled_as_t2sp_measured_it():
    """T2SP reports 620 GFLOPS and 1,305 DSPs for this array, at these sizes and 244 MHz."""
    text = as_scheduled("explain", "gemm")
    assert figure(text, "busy in _%") >= 97
    assert figure(text, "_ GFLOPS") == pytest.approx(620, rel=0.02)
    assert figure(text, "_ of 1518 DSPs") == 10 * 8 * 16
    assert figure(as_scheduled("explain", "gemm", "M=4096 N=4096 K=4096"), "busy in _%") >= 97


def test_model_sees_what_starves_an_array(write_spec):
    schedule = (EXAMPLES / "fpga" / "gemm.ure").read_text()
    sizes = FULL_SIZES["gemm"].split()
    for starved in [
        schedule.replace("by 32, 10", "by 4, 10").replace("by 32, 8", "by 4, 8"),
        schedule.replace("reg.scope", "fifo(1) >> reg.scope").replace("by 32, 16", "by 1, 16"),
    ]:
        text = on_fpga("explain", "gemm", *sizes[:2], "K=512", "--schedule", write_spec(starved))
        assert figure(text, "busy in _%") < 80


def test_a_larger_part_gets_a_larger_array():
    small, large = (on_fpga("explain", "gemm", "--arch", arch) for arch in ("arria10", "stratix10"))
    assert figure(small, "_ of 1518 DSPs") > 1000
    assert figure(large, "_ of 5760 DSPs") > 3000


def test_gemm_is_a_systolic_array():
    source = as_scheduled("emit", "gemm")
    stages = kernels(source)
    roles = ["A_loader", "A_feeder", "B_loader", "B_feeder", "array", "C_collector", "C_unloader"]
    assert list(stages) == roles
    for text in stages.values():
        assert ("autorun" in text) == ("()\n{" in text)
        assert text.count("while (") + text.count("for (i64") == 1, "each nest is one loop"
    assert "autorun" in stages["C_collector"]

    channels = re.findall(r"{ f32 at0\[(\d+)\]; } \w+;\nchannel .*depth\((\d+)\)", source)
    widths, depths = ([int(number) for number in column] for column in zip(*channels, strict=True))
    assert widths == [16, 160, 16, 128, 80, 8]
    assert depths == [256, 256, 256, 256, 1024, 256]

    assert "jj_count" not in stages["A_loader"], "only the feeder repeats A"
    assert len(re.findall(rf"f32 bank\d*_\[{2 * 32 * 32 * 16}\]", stages["A_feeder"])) == 10
    assert f"f32 sums_[{80 * 32 * 32}]" in stages["array"]
    assert stages["array"].count("__fpga_reg") == 2


def test_code_does_not_follow_the_sizes():
    assert as_scheduled("emit", "qr") == as_scheduled("emit", "qr", "B=1 M=5 N=3")


def test_triangular_nest_is_one_loop_with_a_proved_distance():
    compute = kernels(on_fpga("emit", "lu", "B=64", "N=64"))["compute"]
    assert re.findall(r"for \(\w+ (\w+)", compute) == ["b_"]
    assert "#pragma ivdep array(X_) safelen(32)" in compute
    assert "idle_ = 32" in compute


def test_ivdep_only_where_it_is_proved(write_spec):
    one_by_one = write_spec("schedule iir on fpga { x >> dram }")
    assert "ivdep" not in on_fpga("emit", "iir", "--schedule", one_by_one)
    in_turns = write_spec("schedule iir on fpga { tile c by 16 as slot }")
    pragmas = re.findall(r"#pragma ivdep.*", on_fpga("emit", "iir", "--schedule", in_turns))
    assert pragmas == ["#pragma ivdep array(y_) safelen(16)"]


def test_only_live_values_are_held():
    assert "V >> sram(1, 1, 64, 128)" in on_fpga("explain", "qr", "B=9", "M=100", "N=50")
    assert "sram(1, 2).scope(c)" in on_fpga("explain", "iir", "C=1", "N=1000000")
    assert "X >> dram" in on_fpga("explain", "lu", "B=1", "N=5000")


def test_parts_share_the_fabric(write_spec):
    spec = write_spec("""kernel chain(A: f32[N, N]) -> (D: f32[N, N]) {
        for i in 0..N, j in 0..N { B[i, j] = sum(A[i, k] * A[k, j] for k in 0..N) }
        for i in 0..N, j in 0..N { D[i, j] = sum(B[i, k] * B[k, j] for k in 0..N) }
    }""")
    words = ["explain", spec, "N=4096", "--target", "fpga"]
    text = systolix(*words).stdout
    assert text.count("on a systolic array") == 2
    assert 1000 < figure(text, "_ of 1518 DSPs") <= 1518
    assert systolix(*words, "--schedule", write_spec(text, "schedule.ure")).stdout == text


@pytest.mark.parametrize("name", FULL_SIZES)
def test_source_is_also_the_c_of_its_serializers(name):
    source = as_scheduled("emit", name)
    assert "_serialize_" in source
    assert "_deserialize_" in source
    subprocess.run(["cc", "-fsyntax-only", "-xc", "-"], input=source, text=True, check=True)


def test_roofline_and_picture_need_no_device(tmp_path):
    roofline, picture = tmp_path / "roofline.svg", tmp_path / "array.svg"
    text = as_scheduled(
        "explain", "gemm", f"M=640 N=512 K=1024 --roofline {roofline} --svg {picture}"
    )
    cycles = int(figure(text, "_ cycles"))
    assert f"arria10, modelled: {cycles} cycles, 1280 DSPs" in roofline.read_text()
    assert "iii" in picture.read_text()


def test_schedule_for_processors_is_passed_over(write_spec):
    spec = write_spec((EXAMPLES / "gemm.ure").read_text() + "schedule gemm { blocks i }")
    done = systolix("explain", spec, "--target", "fpga")
    assert "[unused-schedule]" in done.stderr
    assert done.stdout == on_fpga("explain", "gemm")
