"""What counts as a lost segment, in a real kernel."""

import shlex
import sys
from contextlib import closing

import pytest

from lab.cluster import ROOT
from lab.namespaces import Namespaces

ONE_SEGMENT = """
import socket, subprocess, sys, time
from ansible_collections.gpufleet.preflight.plugins.module_utils._node import tcp

def bytes_unacknowledged():
    return int(subprocess.check_output(["ss", "-Htn", "dport", "5000"]).split()[2])

listener = socket.create_server(("127.0.0.1", 5000))
sender = socket.create_connection(("127.0.0.1", 5000))
receiver, _ = listener.accept()
subprocess.run(["nft", f"add rule ip faults lo tcp {sys.argv[1]} 5000 numgen inc mod 1000 0 drop"], check=True)
sender.sendall(b"data")
for _ in range(300):
    if not bytes_unacknowledged():
        break
    time.sleep(0.1)
counted = tcp.segments()  # of both ends
print(counted.lost(None if tcp.reports_duplicates() else counted.arrived), counted.sent)
"""


@pytest.mark.parametrize("setting", ["tcp_dsack=1", "tcp_dsack=0", "tcp_sack=0"])
@pytest.mark.parametrize(("dropped", "lost"), [("dport", 1), ("sport", 0)], ids=["the data", "its acknowledgement"])
def test_a_segment_that_arrived_twice_was_not_lost(dropped, lost, setting):
    chain = "nft 'add table ip faults; add chain ip faults lo { type filter hook input priority 0; }'"
    with closing(Namespaces("a host", chain)) as host:
        host.run(f"sysctl -qw net.ipv4.{setting}")
        command = ["env", f"PYTHONPATH={ROOT / 'collections'}", sys.executable, "-B", "-c", ONE_SEGMENT, dropped]
        assert host.run(shlex.join(command)).split() == [str(lost), "2"]
