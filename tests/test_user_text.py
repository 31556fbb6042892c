"""Users' names and paths stay text: in generated code, pictures and compilers' command lines."""

import os
import subprocess
import xml.etree.ElementTree as ET

import numpy as np
import pytest
from conftest import systolix

# What would end a comment, a string, a line or an element, or be expanded by printf or a shell.
SIGNS = "*/ MARK \\ ' %n %s $(touch made) `touch made` ; <b>&amp; ]]> ??"
FOLDER = "-o @" + SIGNS.replace("/", "") + ' "\n#error MARK'
# These are macros, keywords or built-ins in the generated languages.
SPEC = f"""
# {SIGNS} \\
const __LINE__ = 1
kernel main(linux: f32[NULL, unix], threadIdx: f32[unix, _], errno: f32) -> (面: f32[NULL, _]) {{
    for i in 0..NULL, sx_min in 0.._ {{
        面[i, sx_min] = errno * sum(linux[i, k] * threadIdx[k, sx_min] for k in 0..unix) + __LINE__
    }}
}}
"""
LOOP = f'"{SIGNS} é\\"'
SIZES = ["NULL=64", "unix=64", "_=64", "errno=2"]
DEFINE = ["-D", f"__LINE__=3 # {SIGNS}"]


@pytest.fixture
def spec(tmp_path):
    (tmp_path / FOLDER).mkdir()
    path = tmp_path / FOLDER / os.fsdecode(b"\xff<\x1b&.ure")
    path.write_text(SPEC + f"schedule main {{ tile i by 4 as {LOOP} unroll {LOOP} }}")
    return path


def test_a_kernel_runs_among_awkward_names_and_folders(device, spec, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TMPDIR", str(spec.parent))
    monkeypatch.setenv("SYSTOLIX_CACHE_DIR", f"{FOLDER}/cache")
    a = np.arange(12, dtype=np.float32).reshape(3, 4)
    inputs = {"linux": a, "threadIdx": a.T, "errno": 2}
    (result,) = device.run(spec.parent, spec, inputs, ["面"], *DEFINE)
    np.testing.assert_array_equal(result, 2 * a @ a.T + 3)
    assert list(tmp_path.iterdir()) == [spec.parent] and any((spec.parent / "cache").iterdir())
    assert not list(tmp_path.rglob("made")) and not list(tmp_path.rglob("systolix-*"))


@pytest.mark.parametrize("target", ["c", "cuda", "opencl", "esimd", "fpga"])
def test_no_sign_reaches_generated_code(spec, target):
    source = systolix("emit", spec, *SIZES, *DEFINE, "--target", target).stdout
    assert "systolix_main" in source and source.isascii()
    assert not any(sign in source for sign in ("*/ MARK", "$(", "#error MARK", "%n"))


def compile_c(path):
    """ISO C has trigraphs, and warns of a comment that a backslash continues."""
    line = ["cc", "-std=c11", "-D_GNU_SOURCE", "-Wcomment", "-Werror", "-fsyntax-only", path]
    done = subprocess.run(line, capture_output=True, errors="replace")
    assert done.returncode == 0, done.stderr


def test_exported_code_compiles(spec, tmp_path):
    words = [*SIZES[:3], "--target", "c", "-D", f"__LINE__=3 # {SIGNS}/\n+ 0 # \r+ 0 # \\"]
    systolix("build", spec, *words, "--name", "out", "--prefix", "p", "-o", tmp_path / "made")
    compile_c(tmp_path / "made/out.c")

    host = spec.with_name(f"{spec.stem}??.c")
    text = (
        spec.read_text().replace("kernel main", "kernel k").replace("schedule main", "schedule k")
    )
    host.write_text(f"#pragma systolix begin\n{text}\n#pragma systolix end\nint after;\n")
    systolix("embed", host, *words, "-o", tmp_path / "whole.c")
    compile_c(tmp_path / "whole.c")


def test_a_printed_schedule_keeps_its_names(spec, tmp_path):
    printed = systolix("explain", spec, *SIZES, "--target", "c").stdout
    assert f"unroll {LOOP}" in printed
    (tmp_path / "again.ure").write_text(printed)
    again = systolix("explain", spec, *SIZES, "--target", "c", "--schedule", tmp_path / "again.ure")
    assert again.stdout == printed


@pytest.mark.parametrize("words", [["explain", "--svg"], ["bench", "--roofline"]])
def test_pictures_are_well_formed(spec, words):
    loop = f'"{SIGNS} \uffff"'
    spec.write_text(SPEC + f"schedule main {{ tile i by 4 as {loop} space {loop} }}")
    picture = spec.with_suffix(".svg")
    systolix(words[0], spec, *SIZES, "--device", "cpu", words[1], picture)
    elements = list(ET.parse(picture).iter())
    assert not any(element.tag.endswith("}b") for element in elements)
    wanted = SIGNS if words[0] == "explain" else "main"
    assert any(wanted in (element.text or "") for element in elements)


@pytest.mark.parametrize("name", [b"\xe0\x83\x80", b'"\xff"', b'"\xed\xa0\x80"'])
def test_a_name_must_be_utf_8(tmp_path, name):
    (tmp_path / "k.ure").write_bytes(b"schedule k { unroll %s }" % name)
    assert "[bad-encoding]" in systolix("check", tmp_path / "k.ure", status=1).stderr
