"""A table of machines: what is said of each, and which wheel is advised."""

import configparser
import runpy
from dataclasses import replace
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from ernie_vil_ft.system.devices import gpu_problem, gpu_warnings
from ernie_vil_ft.system.hardware import dotted
from ernie_vil_ft.system.installation import PADDLENLP, paddlenlp_problem
from ernie_vil_ft.system.machine import PYPI_BUILD, GpuBuild, Machine, this_machine
from ernie_vil_ft.system.paddle_wheels import GPU_WHEELS, cpu_wheel, fitting_wheel
from ernie_vil_ft.system.self_test import self_test_fix
from machines import A100, GTX_1080, H100, P100, RTX_4090, RTX_5090, T4, V100, pretend
from support import ROOT, linux_only

CU118, CU126, CU129, CU130 = sorted((wheel.build for wheel in GPU_WHEELS[1:]), key=lambda build: build.cuda)
CU129_WITHOUT_BLACKWELL = replace(CU129, kernels=((7, 5), (8, 0), (8, 6), (8, 9)))
# A build that does not record its kernels, as 2.6.2.post120.
UNKNOWN_KERNELS = GpuBuild(paddle_major=2, cuda=(12, 0), kernels=(), brings_libraries=False)
NO_LIBRARIES = {"missing_libraries": ("libcudnn.so",)}
PLATFORMS = {
    "linux": (Machine(), {"sys_platform": "linux", "platform_machine": "x86_64"}),
    "arm-linux": (Machine(is_x86=False), {"sys_platform": "linux", "platform_machine": "aarch64"}),
    "windows": (Machine(system="win32"), {"sys_platform": "win32", "platform_machine": "AMD64"}),
    "apple-silicon": (Machine(system="darwin", is_x86=False), {"sys_platform": "darwin", "platform_machine": "arm64"}),
    "intel-mac": (Machine(system="darwin"), {"sys_platform": "darwin", "platform_machine": "x86_64"}),
}


def machine(gpu, driver, build, **others):
    """`build` None stands for the CPU wheel of Paddle 3."""
    major = build.paddle_major if build else 3
    facts = {
        "gpus": (gpu,),
        "driver_cuda": driver,
        "paddle_major": major,
        "has_gpu_paddle": bool(build),
        "build": build,
    }
    return Machine(**{**facts, **others})


@pytest.mark.parametrize(
    ("gpu", "driver", "build"),
    [
        (GTX_1080, (11, 4), PYPI_BUILD),
        (V100, (11, 8), PYPI_BUILD),
        (RTX_4090, (13, 0), PYPI_BUILD),
        (A100, (11, 2), CU118),
        (H100, (12, 2), CU126),
        (RTX_5090, (12, 8), CU129),
        (H100, (12, 2), UNKNOWN_KERNELS),
    ],
)
def test_machines_that_work_hear_nothing(gpu, driver, build):
    assert gpu_warnings(machine(gpu, driver, build)) == []


@pytest.mark.parametrize(
    ("found", "code", "fix"),
    [
        (machine(H100, (12, 8), PYPI_BUILD), "paddle-lacks-kernels", "/cu126/"),
        (machine(H100, (12, 2), PYPI_BUILD), "paddle-lacks-kernels", "/cu126/"),
        (machine(H100, (11, 8), PYPI_BUILD), "paddle-lacks-kernels", "driver to one for CUDA 12.6"),
        (machine(H100, (12, 8), CU118), "paddle-lacks-kernels", "/cu126/"),
        (machine(RTX_5090, (12, 8), PYPI_BUILD), "paddle-lacks-kernels", "/cu129/"),
        (machine(RTX_5090, (13, 0), CU126), "paddle-lacks-kernels", "/cu129/"),
        (machine(RTX_5090, (13, 0), CU129_WITHOUT_BLACKWELL, system="win32"), "paddle-lacks-kernels", "/cu130/"),
        (machine(RTX_5090, (12, 9), CU129_WITHOUT_BLACKWELL), "paddle-lacks-kernels", "driver to one for CUDA 13.0"),
        (machine(V100, (12, 8), CU126), "paddle-lacks-kernels", "/cu118/"),
        (machine(P100, (12, 2), PYPI_BUILD), "paddle-lacks-kernels", "paddlepaddle==3.3.*"),
        (machine(A100, (11, 4), CU126), "driver-too-old", "/cu118/"),
        (machine(A100, (12, 8), CU130), "driver-too-old", "/cu126/"),
        (machine(V100, (10, 2), PYPI_BUILD), "driver-too-old", "driver to one for CUDA 11.8"),
        (machine(T4, (12, 8), None), "paddle-lacks-gpu-support", "/cu126/"),
        (machine(T4, (12, 2), None), "paddle-lacks-gpu-support", "/cu118/"),
        (machine(T4, (12, 2), None, paddle_major=2), "paddle-lacks-gpu-support", "paddlepaddle-gpu==2.6.2"),
        (machine(T4, (12, 2), None, paddle_major=2, **NO_LIBRARIES), "paddle-lacks-gpu-support", "/cu118/"),
        (machine(P100, (12, 2), None), "paddle-lacks-gpu-support", "Use the CPU"),
        (machine(H100, (12, 8), None, is_x86=False), "paddle-lacks-gpu-support", "Use the CPU"),
    ],
)
def test_machines_that_cannot_work_hear_the_wheel_that_can(found, code, fix):
    problem = gpu_problem(found)
    assert problem.code == code and fix in problem.fix


@pytest.mark.parametrize("gpu", [GTX_1080, V100, T4, A100, RTX_4090, H100, RTX_5090])
@pytest.mark.parametrize("driver", [(12, 2), (12, 8), (13, 0)])
def test_the_advised_wheel_leaves_nothing_to_fix(gpu, driver):
    wheel = fitting_wheel(machine(gpu, driver, None, paddle_major=None, **NO_LIBRARIES))
    assert wheel.build.brings_libraries and gpu_problem(machine(gpu, driver, wheel.build)) is None


@pytest.mark.parametrize(("system", "variable"), [("linux", "on LD_LIBRARY_PATH"), ("win32", "on PATH")])
def test_missing_libraries_are_named_with_both_ways_to_get_them(system, variable):
    (warning,) = gpu_warnings(machine(A100, (12, 8), PYPI_BUILD, system=system, **NO_LIBRARIES))
    assert warning.code == "cuda-libraries-not-found"
    for words in ("libcudnn.so", "CUDA 11.8 and cuDNN 8", variable, "/cu126/"):
        assert words in warning.text


@pytest.mark.parametrize(("build", "index"), [(PYPI_BUILD, "/cu126/"), (CU118, "/cu118/"), (CU130, "/cu130/")])
def test_a_failed_self_test_never_advises_the_pypi_wheel(build, index):
    fix = self_test_fix("gpu", machine(A100, (13, 0), build)).text
    assert index in fix and "2.6.2" not in fix


def test_a_login_node_keeps_its_kind_of_gpu_wheel():
    assert fitting_wheel(Machine(paddle_major=3, has_gpu_paddle=True, build=CU129)).build == CU129


def test_a_paddle_3_wheel_describes_itself(monkeypatch):
    lines = ["cuda_version     = '12.9'", "with_pip_cuda_libraries = 'ON'", "compiled_cuda_archs     = [86, 120]"]
    pretend(monkeypatch, [RTX_5090], "3.3.1", "\n".join(lines))
    found = this_machine([RTX_5090])
    assert found.build == GpuBuild(paddle_major=3, cuda=(12, 9), kernels=((8, 6), (12, 0)), brings_libraries=True)
    assert found.missing_libraries == ()


@linux_only
def test_libraries_are_found_where_paddle_is_told_to_look(monkeypatch):
    monkeypatch.setattr("ernie_vil_ft.system.machine._LIBRARIES", {"linux": ("libm.so.6", "libtold.so", "libnone.so")})
    pretend(monkeypatch, [V100], "2.6.2")
    Path("libtold.so").touch()
    monkeypatch.setenv("FLAGS_cudnn_dir", str(Path.cwd()))
    assert this_machine([V100]).missing_libraries == ("libnone.so",)


def declared(section, key, name, markers):
    """What setup.cfg requires of the package `name` on a platform."""
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg", encoding="utf-8")
    needed = [Requirement(line) for line in setup[section][key].splitlines() if line]
    return [entry for entry in needed if entry.name == name and entry.marker.evaluate(markers)]


@pytest.mark.parametrize("platform", PLATFORMS)
def test_paddlenlp_is_either_required_or_advised_without_its_dependencies(platform):
    found, markers = PLATFORMS[platform]
    required = [entry.specifier for entry in declared("options", "install_requires", "paddlenlp", markers)]
    assert required == ([PADDLENLP.specifier] if platform == "linux" else [])
    for version in (None, "3.0.0b4"):
        assert ("--no-deps" in paddlenlp_problem(version, found).fix) == (not required)
    assert paddlenlp_problem("2.8.1", found) is None


def test_the_scripts_add_the_same_paddlenlp():
    assert runpy.run_path(str(ROOT / "scripts" / "environment.py"))["PADDLENLP"] == str(PADDLENLP)


@pytest.mark.parametrize("platform", PLATFORMS)
def test_the_advised_cpu_wheel_is_that_of_the_extra(platform):
    found, markers = PLATFORMS[platform]
    (required,) = declared("options.extras_require", "cpu", "paddlepaddle", markers)
    advised = cpu_wheel(found).requirement.removeprefix("paddlepaddle==").replace("*", "1")
    assert advised in required.specifier


def test_the_manual_lists_each_gpu_wheel():
    rows = (ROOT / "docs" / "install.md").read_text(encoding="utf-8").splitlines()
    for wheel in GPU_WHEELS:
        source = f"`{wheel.index.split('/')[-2]}`" if wheel.index else "PyPI"
        cells = [source, f"| {dotted(wheel.build.kernels[0])} to ", f"CUDA {wheel.build.cuda[0]}.0"]
        assert any(all(cell in row for cell in cells) for row in rows), cells
