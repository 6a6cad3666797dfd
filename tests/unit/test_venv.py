"""Real venvs and real pip, with a one-file wheel named torch. The lab builds one with the real torch."""

import json
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.errors import PreflightError
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.torch_builds import fitting_build
from ansible_collections.gpufleet.preflight.plugins.module_utils._node.build_lock import BuildLock
from ansible_collections.gpufleet.preflight.plugins.module_utils._node.venv import Venv, VenvRequest

from lab.hardware import Hardware


@pytest.fixture
def venv(tmp_path):
    wheels = tmp_path / "our wheels"
    wheels.mkdir()
    with zipfile.ZipFile(wheels / "torch-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("torch.py", "__version__ = '1.0'\nclass version:\n    cuda = hip = None\n")
        wheel.writestr("torch-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: torch\nVersion: 1.0\n")
        wheel.writestr("torch-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("torch-1.0.dist-info/RECORD", "")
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
