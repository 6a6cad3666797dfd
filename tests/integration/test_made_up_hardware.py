"""The playbook on hosts that show eight RDMA rails, a slower front-end port and an uncabled one."""

from lab.hardware import Hardware
from lab.playbook import preflight

# The lab cannot raise its limit of locked memory.
INSPECT = {"preflight_level": "inspect", "preflight_rails": None, "preflight_skip_checks": "host.memlock"}


def equipped(lab):
    hosts = {name: Hardware(lab.folder / name / "hardware", int(name[1:])).fill() for name in lab.names}
    for name, hardware in hosts.items():
        hardware.install(lab.hosts[name])
        show_verbs(lab, name, range(8))
    return hosts


def show_verbs(lab, name, slots):
    """The real verbs library cannot open made-up devices."""
    home = lab.folder / name
    listed = "device node GUID\n" + "".join(f"bnxt_re{slot} {slot:016x}\n" for slot in slots)
    Hardware(home / "tools").tool("ibv_devices", {"": listed})
    (home / ".bashrc").write_text(f"export PATH={home}/tools/usr/bin:$PATH\n")


def test_healthy_hosts_pass_with_nothing_declared(new_lab):
    lab = new_lab(3)
    equipped(lab)
    result = preflight(lab, **INSPECT)
    assert (result.code, result.not_good()) == (0, {})
    host = result.report["hosts"]["h2"]
    assert (host["profile"], host["env"]["NCCL_IB_HCA"]) == (
        "broadcom",
        "=" + ",".join(f"bnxt_re{n}:1" for n in range(8)),
    )


def test_each_rdma_fault_names_its_host_and_device(new_lab):
    lab = new_lab(5)
    hosts = equipped(lab)
    (hosts["h1"].root / "sys/class/infiniband/bnxt_re0").unlink()
    hosts["h1"].set_state("bnxt_re1", up=False)
    hosts["h2"].write(hosts["h2"].port("bnxt_re2"), rate="200 Gb/sec (2X NDR)")
    hosts["h2"].write(hosts["h2"].pci(3), current_link_width=8)
    hosts["h3"].write("sys/class/net/enp4", mtu=1500)
    hosts["h3"].set_gids("bnxt_re5", ["fe80::1"], "enp5")
    hosts["h4"].set_gids("bnxt_re6", ["fe80::1", "::ffff:198.19.77.4"], "enp6")
    show_verbs(lab, "h4", range(7))
    result = preflight(lab, **INSPECT)
    assert result.not_good() == dict.fromkeys(lab.names[:4], "bad")
    assert {name: result.failures(name) for name in lab.names[:4]} == {
        "h1": [("rail.down", "bnxt_re1"), ("rail.missing", "bnxt_re0")],
        "h2": [("rdma.pcie", "bnxt_re3"), ("rdma.rate", "bnxt_re2")],
        "h3": [("rdma.gid", "bnxt_re5"), ("rdma.mtu", "bnxt_re4")],
        "h4": [("rdma.subnet", "bnxt_re6"), ("rdma.verbs", "bnxt_re7")],
    }
