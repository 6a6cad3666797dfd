"""Real lldpd, on the lab's hosts and for its switches."""

import json
import time
from pathlib import Path

from .mounts import ROOT
from .namespaces import LabError

_PACKAGE = ROOT / ".cache/lldpd"  # the Makefile unpacks it
_LIBRARIES = f"LD_LIBRARY_PATH=$(echo {_PACKAGE}/usr/lib/*-gnu)"
_PATIENCE_S = 60


def start_lldp(lab, cables):
    """`cables` has, by host and rail, the switch and port that it is to hear. Returns once all have."""
    for name in ("passwd", "group"):
        entry = "_lldpd:x:990:990::/run/lldpd:/bin/false\n" if name == "passwd" else "_lldpd:x:990:\n"
        (lab.folder / name).write_text(Path("/etc", name).read_text() + entry)
    accounts = f"mount --bind {lab.folder}/passwd /etc/passwd; mount --bind {lab.folder}/group /etc/group\n"
    for name, host in lab.hosts.items():
        host.run(f"""{accounts}
            mount -t tmpfs none /usr/local/sbin
            printf '#!/bin/sh\\n%s exec {_PACKAGE}/usr/sbin/lldpctl "$@"\\n' {_LIBRARIES} > /usr/local/sbin/lldpctl
            chmod +x /usr/local/sbin/lldpctl
            {_daemon(lab, name, [], "-r")}""")
    lab.fabric.run(f"{accounts}mount -t tmpfs none /run")
    for switch in {switch for switch, _ in cables.values()}:
        ports = {f"{host}-{rail}": port for (host, rail), (own, port) in cables.items() if own == switch}
        settings = [f"system hostname {switch}", "lldp tx-interval 1", "lldp tx-hold 100"]
        settings += [f"ports {interface} lldp portidsubtype local {port}" for interface, port in ports.items()]
        lab.fabric.run(_daemon(lab, switch, settings, f"-I {','.join(ports)} -u /run/{switch} -p /run/{switch}.pid"))
    deadline = time.monotonic() + _PATIENCE_S
    for name, host in lab.hosts.items():
        while len(_heard(host)) < sum(own == name for own, _ in cables):
            if time.monotonic() > deadline:
                raise LabError(f"lldpd on {name} has heard only {_heard(host)}.")
            time.sleep(0.2)


def _daemon(lab, name, settings, flags):
    file = lab.folder / f"lldpd-{name}.conf"
    file.write_text("".join(f"configure {line}\n" for line in settings))
    return f"{_LIBRARIES} {_PACKAGE}/usr/sbin/lldpd -L {_PACKAGE}/usr/sbin/lldpcli -O {file} {flags} >/dev/null 2>&1"


def _heard(host):
    return json.loads(host.run("/usr/local/sbin/lldpctl -f json0"))["lldp"][0].get("interface", [])
