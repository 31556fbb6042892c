"""`tune`, what it stores, and the two pictures."""

import json
import shutil
import signal
import subprocess
import time
import xml.etree.ElementTree as ET

import pytest
from conftest import COMMAND, EXAMPLES, ROOT, systolix

GEMM = EXAMPLES / "gemm.ure"
SIZES = ["M=60", "N=50", "K=40", "--device", "cpu"]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("SYSTOLIX_TUNING_DIR", str(tmp_path / "tuning"))
    return tmp_path / "tuning"


def test_the_best_schedule_serves_its_class_of_sizes(folder, write_spec):
    found = json.loads(systolix("tune", GEMM, *SIZES, "--budget", 2, "--json").stdout)
    assert found["seconds"] <= found["automatic_seconds"]
    assert systolix("explain", GEMM, *SIZES).stdout == found["schedule"]

    (stored,) = folder.iterdir()
    stored.write_text("schedule gemm { tile i by 7 as chosen  unroll chosen }")
    commented = write_spec("# Another remark.\r\n" + GEMM.read_text().replace("    ", "\t"))
    assert (
        "by 7" in systolix("explain", commented, "M=33", "N=64", "K=50", "--device", "cpu").stdout
    )
    for other in (["M=65", "N=50", "K=40"], [*SIZES, "-D", "T=f64"], [*SIZES, "--math", "strict"]):
        assert "by 7" not in systolix("explain", GEMM, *other, "--device", "cpu").stdout


def test_a_damaged_result_gives_way_to_the_automatic_schedule(folder):
    automatic = systolix("explain", GEMM, *SIZES).stdout
    systolix("tune", GEMM, *SIZES, "--budget", 1)
    (stored,) = folder.iterdir()
    stored.write_text("schedule gemm { tile")
    done = systolix("explain", GEMM, *SIZES)
    assert done.stdout == automatic
    assert "[stale-tuning]" in done.stderr
    systolix("run", GEMM, *SIZES, "--check")


def test_results_of_the_first_format_are_found(folder):
    shutil.copytree(ROOT / "tests" / "stored" / "tuning", folder)
    done = systolix(
        "explain", GEMM, "M=1000", "N=1000", "K=1000", "--target", "cuda", "--arch", "sm_90a"
    )
    assert "fifo(3)" in done.stdout


def test_an_interrupted_search_keeps_what_it_had(folder):
    line = [COMMAND, "tune", GEMM, *SIZES, "--budget", "600"]
    with subprocess.Popen(line, stdout=subprocess.DEVNULL) as search:
        while search.poll() is None and not list(folder.glob("*.ure")):
            time.sleep(0.05)
        search.send_signal(signal.SIGINT)
    (stored,) = folder.glob("*.ure")
    assert stored.read_text().endswith(systolix("explain", GEMM, *SIZES).stdout)


def labels(path):
    return [element.text for element in ET.parse(path).iter("{http://www.w3.org/2000/svg}text")]


@pytest.mark.parametrize(
    ("spec", "sizes", "operations", "size_bytes"),
    [
        (GEMM, "M=30 N=20 K=10", 2 * 30 * 20 * 10, 4 * (300 + 200 + 600)),
        # For each column: N divisions and subtractions, and N (N - 1) / 2 multiply-adds.
        (EXAMPLES / "trsm.ure", "B=3 N=10 R=5", 3 * 5 * (20 + 90), 4 * 3 * (100 + 50 + 50)),
    ],
    ids=["gemm", "trsm"],
)
def test_roofline_counts_the_work(tmp_path, spec, sizes, operations, size_bytes):
    systolix("bench", spec, *sizes.split(), "--device", "cpu", "--roofline", tmp_path / "roof.svg")
    start = f"{operations:.4g} operations and {size_bytes:.4g} bytes"
    assert any(label.startswith(start) for label in labels(tmp_path / "roof.svg"))


def test_the_picture_shows_links_delays_and_streams(tmp_path):
    picture = tmp_path / "array.svg"
    sizes = ["S=25", "Q=1000", "P=100000", "L=500"]
    systolix(
        "explain", EXAMPLES / "smith_waterman.ure", *sizes, "--target", "cuda", "--svg", picture
    )
    shown = labels(picture)
    for link in (
        "H moves by 1, delay 2",
        "F moves by 1, delay 1",
        "E stays in its element, delay 1",
    ):
        assert link in shown
    assert {"score", "sram", "holds one i"} <= set(shown)
