"""Which NCCL this process calls. LD_LIBRARY_PATH or LD_PRELOAD can give torch another than it was built with."""

from __future__ import annotations

import ctypes
import os

# As the loader binds torch's calls: first all that is preloaded or global, then the library that torch names.
_SCOPES = (None, "libnccl.so.2", "librccl.so.1", "librccl.so")


def loaded_version() -> str | None:
    """None where NCCL is linked statically."""
    for name in _SCOPES:
        try:
            get_version = ctypes.CDLL(name, mode=os.RTLD_NOLOAD).ncclGetVersion
        except (OSError, AttributeError):
            continue
        code = ctypes.c_int()
        get_version(ctypes.byref(code))
        return f"{code.value // 10000}.{code.value // 100 % 100}.{code.value % 100}"
    return None
