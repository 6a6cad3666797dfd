"""How a task of a direct launch ends."""

PASSED, FAILED, REFUSED = 0, 1, 2
# A gate has failed and has tainted a node. A failure policy may start the job again each time that it sees this code:
# each time takes one more node out, and preflight_drain_share limits their number. 3 is the guard's.
TRY_OTHER_NODES = 4
