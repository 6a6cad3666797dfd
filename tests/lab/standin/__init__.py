"""Real torch and NCCL host code on a stand-in device. The Makefile here builds it: see docs/nccl-lab.md."""

from pathlib import Path

_BUILT = Path(__file__).resolve().parents[3] / ".cache/nccl"

PYTHON = _BUILT / "venv/bin/python"
PLUGIN = _BUILT / "plugin/libnccl-net-lab.so"
