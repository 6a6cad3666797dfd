"""Real venvs and real pip, with a one-file wheel named torch. The lab builds one with the real torch."""

import json
import os
import platform
import sys
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.errors import PreflightError
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.torch_builds import fitting_build
from ansible_collections.gpufleet.preflight.plugins.module_utils._node.build_lock import BuildLock
from ansible_collections.gpufleet.preflight.plugins.module_utils._node.venv import Venv, VenvRequest

from lab.hardware import Hardware


def write_wheel(folder, version="1.0", hip=None):
    folder.mkdir(parents=True)
    about = f"torch-{version}.dist-info"
    with zipfile.ZipFile(folder / f"torch-{version}-py3-none-any.whl", "w") as wheel:
        wheel.writestr("torch.py", f"__version__ = {version!r}\nclass version:\n    cuda, hip = None, {hip!r}\n")
        wheel.writestr(f"{about}/METADATA", f"Metadata-Version: 2.1\nName: torch\nVersion: {version}\n")
        wheel.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{about}/RECORD", "")
    return Path(wheel.filename)


@pytest.fixture
def venv(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("PIP_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)  # so that pip finds no real torch
    wheels = write_wheel(tmp_path / "our wheels").parent
    request = {"path": str(tmp_path / "venv"), "wheel_dir": str(wheels)}
    return lambda **changes: Venv(VenvRequest(**{**request, **changes}), root=tmp_path / "host")


def test_one_of_many_builds_and_a_later_run_changes_nothing(venv, tmp_path):
    assert venv().ensure(check_mode=True)["changed"]
    assert not venv().path.exists()
    with ThreadPoolExecutor() as hosts:
        results = list(hosts.map(lambda _: venv().ensure(), range(4)))
    assert sorted(result["changed"] for result in results) == [False, False, False, True]
    assert {result["torch"]["version"] for result in results} == {"1.0"}
    assert not venv().ensure()["changed"]

    Hardware(tmp_path / "host").gpu(0, "amd")
    with pytest.raises(PreflightError, match="not a ROCm build"):
        venv().ensure()


def test_an_interrupted_build_is_made_again(venv):
    with pytest.raises(PreflightError, match="gave up building"):
        venv(timeout_s=0.01).ensure()
    assert venv().ensure(check_mode=True)["changed"]
    assert venv().ensure()["torch"]["version"] == "1.0"


def test_a_failed_build_names_its_cause_once_for_all_hosts_of_a_run(venv):
    for _ in range(2):
        with pytest.raises(PreflightError, match=r"No matching distribution found for torch==9"):
            venv(requirements=("torch==9",), build_id="run").ensure()
    assert [path.name for path in venv().path.glob(".*/lock.*")] == ["lock.1"]
    assert json.loads(next(venv().path.glob(".*/outcome.json")).read_text())["error"]


def test_a_folder_that_we_did_not_make_is_left_alone(venv):
    (venv().path / "lib").mkdir(parents=True)
    with pytest.raises(PreflightError, match="did not make this folder"):
        venv().ensure()
    assert [path.name for path in venv().path.iterdir()] == ["lib"]


def test_a_dead_builders_lock_is_taken_over_by_one_waiter(tmp_path):
    (tmp_path / "lock.1").write_text("h9 123.4")
    first, second = BuildLock(tmp_path, stale_s=0.2), BuildLock(tmp_path, stale_s=0.2)
    assert not first.try_acquire()
    assert not second.try_acquire()
    time.sleep(0.25)
    assert (first.try_acquire(), second.try_acquire()) == (True, False)
    first.release()
    assert second.try_acquire()
    second.release()


@pytest.mark.parametrize(
    ("gpu", "versions", "requirement"),
    [
        (None, {}, "torch==2.13.0+cpu"),
        (("nvidia", "0x2330"), {"nvidia_driver": "580.65.06"}, "torch==2.13.0+cu130"),
        (("nvidia", "0x2330"), {"nvidia_driver": "550.90.07"}, "torch==2.13.0+cu126"),
        (("nvidia", "0x1db1"), {"nvidia_driver": "580.65.06"}, "torch==2.13.0+cu126"),
        (("amd", "0x74a1"), {"rocm": "6.4.1-83"}, "torch==2.9.1+rocm6.4"),
        (("amd", "0x74a1"), {"rocm": "7.9.0"}, "torch==2.13.0+rocm7.2"),
        (("amd", "0x74a1"), {"rocm": "7.1.0", "python": "3.9.18"}, "torch==2.8.0+rocm6.4"),
    ],
)
def test_the_torch_build_fits_the_gpus(gpu, versions, requirement):
    gpus = [{"vendor": gpu[0], "device_id": gpu[1]}] if gpu else []
    assert fitting_build(gpus, versions).requirement == requirement


MI355X, GB200, GH200 = ("amd", "0x75a3"), ("nvidia", "0x2941"), ("nvidia", "0x2342")
ON_ARM = {"machine": "aarch64", "nvidia_driver": "580.65.06"}


@pytest.mark.parametrize(
    ("gpu", "versions", "requirement"),
    [
        (MI355X, {"rocm": "7.0.2"}, "torch==2.10.0+rocm7.0"),
        (MI355X, {"rocm": "6.4.1"}, "torch==2.10.0+rocm7.0"),
        (MI355X, {"rocm": "7.2.0", "python": "3.9.18"}, None),
        (("amd", "0x75b3"), {"python": "3.9.18"}, None),  # its virtual function
        (("amd", "0x74a1"), {"machine": "aarch64"}, None),
        (GB200, ON_ARM, "torch==2.13.0+cu130"),
        (GB200, {**ON_ARM, "python": "3.9.18"}, "torch==2.8.0+cu129"),
        (GB200, {**ON_ARM, "nvidia_driver": "570.86.10"}, "torch==2.9.1+cu128"),
        (GB200, {**ON_ARM, "nvidia_driver": None}, "torch==2.9.1+cu128"),
        (GH200, {**ON_ARM, "nvidia_driver": "550.90.07", "python": "3.9.18"}, "torch==2.8.0+cu129"),
        (("nvidia", "0x2901"), {"nvidia_driver": "580.65.06", "python": "3.9.18"}, "torch==2.8.0+cu128"),
        (("nvidia", "0x1db1"), {"machine": "ppc64le"}, None),
        (None, {"machine": "aarch64", "python": "3.9.18"}, "torch==2.8.0+cpu"),
    ],
)
def test_the_torch_build_fits_the_gpus_model_and_the_machine(gpu, versions, requirement):
    build = fitting_build([{"vendor": gpu[0], "device_id": gpu[1]}] if gpu else [], versions)
    assert (build and build.requirement) == requirement


@pytest.fixture
def on_python_39(tmp_path, monkeypatch):
    """A host with an MI355X, whose modules run on Python 3.9. Returns the folder of its other programs."""
    hardware = Hardware(tmp_path / "host")
    hardware.write(f"sys/bus/pci/devices/{hardware.gpu(0, 'amd')}", device="0x75a3")
    monkeypatch.setattr(platform, "python_version", lambda: "3.9.18")
    monkeypatch.setenv("PATH", "/usr/bin")
    (hardware.root / "usr/bin").mkdir(parents=True, exist_ok=True)
    return hardware.root / "usr/bin"


def add_python(folder, name, script=f'exec {sys.executable} "$@"'):
    (folder / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / name).chmod(0o755)


def test_where_no_torch_fits_it_says_so_before_it_makes_or_downloads_anything(venv, on_python_39):
    for check_mode in (False, True):
        with pytest.raises(PreflightError, match=r"with Python 3\.9 on x86_64\. Install Python 3\.10 or later"):
            venv(wheel_dir=None, index_url="file:///nowhere").ensure(check_mode=check_mode)
    assert not venv().path.exists()


@pytest.mark.matrix
def test_a_newer_python_of_the_host_builds_the_venv(venv, on_python_39, tmp_path):
    add_python(on_python_39, "python3.13", "echo 'No module named ensurepip' >&2; exit 1")
    add_python(on_python_39, "python3.11", f'echo "$@" >> {tmp_path}/calls; exec {sys.executable} "$@"')
    wheel = write_wheel(tmp_path / "index/torch", "2.13.0+rocm7.1", hip="7.1")
    wheel.with_name("index.html").write_text(f'<a href="{wheel.as_uri()}">{wheel.name}</a>')
    built = venv(wheel_dir=None, index_url=(tmp_path / "index").as_uri()).ensure()
    assert built["torch"]["version"] == "2.13.0+rocm7.1"
    assert f"-m venv {venv().path}" in (tmp_path / "calls").read_text()


def test_the_users_own_wheels_and_requirements_keep_their_python(venv, on_python_39):
    add_python(on_python_39, "python3.11")
    assert venv(path=None, wheel_dir=None).path.name == "venv-rocm7.1-py3.11-x86_64"
    for own in (venv(path=None), venv(path=None, wheel_dir=None, requirements=("torch==2.8.0",))):
        assert own.path.name.endswith("-py3.9-x86_64")
        assert own.ensure(check_mode=True)["changed"]


@pytest.mark.matrix
def test_a_token_in_a_requirement_does_not_stay_in_the_venv(venv, tmp_path):
    token = "s3cr3tT0kenValue"
    with pytest.raises(PreflightError, match="pip could not build") as raised:
        venv(requirements=(f"torch @ {tmp_path.as_uri()}/torch-9-py3-none-any.whl?token={token}",)).ensure()
    kept = [path.read_text() for path in venv().path.glob(".*/*") if path.is_file()]
    assert [text for text in (str(raised.value), *kept) if token in text] == []
