"""NVIDIA's Xid codes, by the immediate action that its catalogue gives. Any other code warns."""

from __future__ import annotations

NEED_A_REBOOT = frozenset({54, 79, 151})
NEED_A_RESET = frozenset({46, 48, 62, 64, 74, 95, 109, 110, 119, 120, 136, 140, 143, 155, 156, 158})
OF_NVLINK_5 = frozenset(range(144, 151))  # their line says whether they are fatal
RECOVERY_ACTION = 154  # its line says what the driver now asks for
UNCORRECTABLE = frozenset({48, 95})  # the GPU counts them until it is reset
CONTAINED_ECC_ERROR = 94  # it ends the process that met it, and no other
OF_PROGRAMS = frozenset(
    {8, 11, 13, 25, 31, 32, 39, 40, 41, 43, 45, 60, *range(68, 73), 75, 76, 77, 80, *range(82, 87), 88, 89}
    | {*range(96, 106), *range(126, 136), 137, 139}
)
FATAL_SXIDS = frozenset({10003, 12020, 22003, 22011, *range(23001, 23018)})
