"""What must hold of the payload on a GPU. All but NCCL's own part also runs on gloo, which keeps this file working."""

from plugins.module_utils._core.records import Measurement, from_json
from plugins.module_utils._core.suite import SPECS, TESTS

from .rig import KILL, run_script, trial

COLLECTIVES = [name for name, spec in SPECS.items() if spec.is_collective]
COMMUNICATOR = {"cga_cluster_size": 1, "min_ctas": 2, "max_ctas": 4, "net_name": "Socket", "blocking": True}


def check_payload(folder, gpu):
    """Returns the measurements."""
    script = [trial("gemm", 1, 128 if gpu else 0.25), trial("memory", 1, 1024 if gpu else 4)]
    script += [trial(test, 2, 2) for test in ("rail", "p2p")]
    script += [trial(test, 4, 1) for test in (*COLLECTIVES, "mesh", "gradsync")]
    script += [trial("ring", 3, 1), trial("allreduce", 2, 1, 2**24)]
    script += [trial("allreduce", 2, *range(1, 60), purpose=KILL), trial("allreduce", 4, 1, purpose="recheck")]
    events = run_script(folder, script, gpu=gpu, communicator=COMMUNICATOR, sizes_mb=(1,))  # so none shrinks
    assert [event for event in events if event["event"] in ("left_out", "lost")] == []
    measured = [vars(from_json(Measurement, item)) for event in events for item in event.get("measurements", ())]
    assert {item["test"] for item in measured} == set(TESTS) - {"rdma"}
    odd = [(item["test"], item["status"], item["error"]) for item in measured if item["status"] != "ok"]
    assert [status for _, status, _ in odd] == ["skipped", "crashed"], odd
    assert (measured[-1]["purpose"], measured[-1]["status"]) == ("recheck", "ok")
    for torch in (event["startup"]["torch"] for event in events if event["event"] == "started"):
        assert (torch["backend"], bool(torch["nccl"])) == (("nccl", True) if gpu else ("gloo", False))
    logs = [event["after"]["nccl"] for event in events if event["event"] == "after"]
    assert [(log["networks"], log["channels"] > 0) for log in logs] == [(["Socket"] if gpu else [], bool(gpu))] * 4
    return measured
