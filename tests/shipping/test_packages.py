"""The installed product, used from outside the checkout."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from conftest import BUILD, EXAMPLES, ROOT, present_devices
from exported import call

HERE = Path(__file__).resolve().parent
AS_ROOT = [] if os.geteuid() == 0 else ["sudo"]
VENDORS = Path("/etc/OpenCL/vendors")
HAS_DRIVER = (BUILD / "systolix.icd").exists()
PRODUCT = "58 64\n139 154\n"


def check_the_main_job(prefix, folder, *words, **options):
    spec = prefix / "share/doc/systolix/examples/gemm.ure"
    sizes = "M=70", "N=50", "K=30"
    command = prefix / "bin/systolix", "run", spec, *sizes, "--check", *words
    output = call(*command, cwd=folder, **options)
    assert "check passed" in output


def check_the_driver(prefix, folder, **options):
    check_the_main_job(prefix, folder, "--device", "opencl:systolix", **options)


def copy_project(folder):
    """Its C file has another name in the checkout, where the linters would take it for C."""
    project = shutil.copytree(HERE / "project", folder / "a project")
    (project / "main.c.in").rename(project / "main.c")
    (project / "side.h").write_text("enum { SIDE = 2 };\n")
    for path in EXAMPLES / "gemm.ure", EXAMPLES / "api/gemm.c", HERE / "graph.cu":
        shutil.copy(path, project)
    return project


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed") / "a prefix"
    call("cmake", "--install", BUILD, "--prefix", folder)
    return folder


def test_the_command(prefix, tmp_path):
    check_the_main_job(prefix, tmp_path)
    for path in (prefix / "lib").glob("[cp]*/**/*.*"):
        assert str(ROOT) not in path.read_text(), path


@pytest.mark.skipif(not HAS_DRIVER, reason="the driver is not built")
def test_the_driver(prefix, tmp_path):
    check_the_driver(prefix, tmp_path, env={"OCL_ICD_VENDORS": f"{prefix}{VENDORS}"})


def test_the_library_is_versioned_and_exports_only_its_api(prefix):
    library = prefix / "lib/libsystolix.so"
    assert "[libsystolix.so.0]" in call("readelf", "--dynamic", library)
    exported = call("nm", "--dynamic", "--defined-only", "--just-symbols", library).split()
    header = (prefix / "include/systolix.h").read_text()
    assert set(exported) == set(re.findall(r"^(?!static)\w.*?\b(sx_\w+)\(", header, re.M))


def test_the_man_page_has_every_option(prefix):
    page = (prefix / "share/man/man1/systolix.1").read_text().replace("\\-", "-")
    options = re.findall(r"^  (-[-\w]+)", call(prefix / "bin/systolix", "--help"), re.M)
    assert [option for option in options if option not in page] == []
    assert re.search(r"^\.SH\sSYNOPSIS", page, re.M) and "---" not in page


def test_a_cmake_project(prefix, tmp_path):
    project, build = copy_project(tmp_path), tmp_path / "build"
    has_nvcc = bool(shutil.which("nvcc"))
    options = f"-DCMAKE_PREFIX_PATH={prefix}", f"-DWITH_CUDA={has_nvcc}"
    call("cmake", "-S", project, "-B", build, "-G", "Ninja", *options)
    call("cmake", "--build", build)
    assert call(build / "linked") == PRODUCT
    assert call(build / "exported") == "29\n"
    assert "libsystolix" not in call("ldd", build / "exported")
    if has_nvcc and "cuda" in present_devices():
        assert call(build / "graph").startswith("0 1024")

    spec = project / "gemm.ure"
    spec.write_text(spec.read_text().replace("= sum(", "= 2 * sum("))
    call("cmake", "--build", build, "--target", "exported")
    assert call(build / "exported") == "58\n"


def test_the_manuals_steps_for_a_prefix_of_ones_own(prefix, tmp_path):
    steps = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/install.md").read_text(), re.S)
    (tmp_path / ".local").symlink_to(prefix)
    shutil.copy(EXAMPLES / "api/gemm.c", tmp_path / "program.c")
    script = "".join(steps) + "systolix --version >&2; ./a.out"
    assert call("bash", "-ec", script, cwd=tmp_path, env={"HOME": str(tmp_path)}) == PRODUCT


@pytest.fixture
def packages(tmp_path):
    """Installs the packages on this machine, and purges them afterwards."""
    call("cpack", "-B", tmp_path / "packages", cwd=BUILD)
    files = sorted((tmp_path / "packages").glob("*.deb"))
    names = [path.name.split("_")[0] for path in files]
    assert sorted(names) == ["systolix", "systolix-opencl-icd"][: 1 + HAS_DRIVER]
    if any(
        subprocess.run(["dpkg", "-s", name], capture_output=True).returncode == 0 for name in names
    ):
        pytest.skip("Systolix is installed already, and this test would remove it")
    before = sorted(VENDORS.glob("*"))
    try:
        call(*AS_ROOT, "dpkg", "--install", *files)
        yield
    finally:
        call(*AS_ROOT, "dpkg", "--purge", *names)
    assert sorted(VENDORS.glob("*")) == before


def test_the_debian_packages(packages, tmp_path, monkeypatch):
    check_the_main_job(Path("/usr"), tmp_path)
    flags = call("pkg-config", "--cflags", "--libs", "systolix").split()
    call("cc", shutil.copy(EXAMPLES / "api/gemm.c", tmp_path), *flags, cwd=tmp_path)
    assert call(tmp_path / "a.out") == PRODUCT
    if HAS_DRIVER:
        monkeypatch.delenv("OCL_ICD_VENDORS", raising=False)
        check_the_driver(Path("/usr"), tmp_path)
