"""The results of the user's own programs."""

from __future__ import annotations

from .check import Check, Trait

# fmt: off
CHECKS = {
    "payload.host": Check(
        "fail", "bad", "A payload repeatedly fails, is slow or misses its limit on this host, and not on others.",
        "Read the end of its output in the host's evidence file. Correct what it shows, then test this host again.",
        traits=Trait.COMPARES),
    "payload.group": Check(
        "fail", "suspect", "A payload fails or misses its limit on every host, or on a set with no single faulty host.",
        "Check the payload itself first: its command, files, figure and limit. Then check what these hosts share.",
        shared=True),
    "payload.uneven": Check(
        "fail", "suspect", "A payload's result is far better on a few hosts than on all others, also when repeated.",
        "Read its output in the fast hosts' evidence files, and see whether it does all its work there. If it does, "
        "the others are slow. Give it a limit, to say which result is good enough.", shared=True),
    "payload.above_peers": Check(
        "warn", None, "A payload's result is far better on a few hosts than on the others. Its limit decides.",
        "See whether it does all its work on these hosts. If it does, raise its limit.", shared=True),
    "setup.payload": Check(
        "fail", "untested", "A payload's program cannot be started on the host.",
        "Install the program, or list it under push. For the launch mpi, mpirun must be able to reach this host."),
}
# fmt: on
