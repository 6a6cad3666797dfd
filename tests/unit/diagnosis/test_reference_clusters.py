"""Five healthy clusters pass, through the real readers, profile, planner and judge. A planted fault is named alone."""

import pytest
from ansible_collections.gpufleet.preflight.plugins.module_utils._core.suite import LEVELS

from lab.schema import validated
from simulation.reference import CLUSTERS, CURRENT, DGX_H100, GB200, MI300X, MI355X, P5, PREVIOUS, RELEASES, read, run
from simulation.reference.nvidia import NO_CLUSTER, NvidiaBoard
from simulation.reference.reading import healthy
from unit.hosts import as_stored, findings_of, not_good

PROFILES = {MI300X: "broadcom", MI355X: "ainic", DGX_H100: "mellanox_ib", GB200: "mellanox_ib", P5: "efa"}
FAULTY = 3  # the number of the host that has the fault
SLOT = 2


def small(cluster):
    return 36 if cluster is GB200 else 8


def large(cluster):
    return 512 // cluster.hosts_in_a_rack * cluster.hosts_in_a_rack


def case(*values, slow=False):
    names = [getattr(value, "__name__", str(value)) for value in values]
    return pytest.param(*values, id="-".join(names), marks=[pytest.mark.matrix] if slow else [])


def findings(report):
    """Host, check and component of each failure and warning. The host of a top-level finding is None."""
    lists = {None: report.findings, **{name: host.findings for name, host in report.hosts.items()}}
    found = set()
    for name, own in lists.items():
        found |= {(name, item.check, item.component) for item in own if item.severity != "info"}
    return found


def verdicts(report):
    return {name: host.verdict for name, host in report.hosts.items() if host.verdict != "good"}


def healthy_cases():
    for cluster in CLUSTERS:
        for release in RELEASES:
            for level in LEVELS:
                yield case(cluster, release, level, small(cluster))
                yield case(cluster, release, level, large(cluster), slow=True)
                if cluster.hosts_in_a_rack > 1:
                    yield case(cluster, release, level, cluster.hosts_in_a_rack)


@pytest.mark.parametrize(("cluster", "release", "level", "count"), list(healthy_cases()))
def test_a_healthy_cluster_passes_without_a_warning(cluster, release, level, count):
    report = run(cluster, count, level=level, release=release)
    assert findings(report) == set()
    assert report.passed
    assert (len(report.hosts), verdicts(report)) == (count, {})
    model = cluster.host(release=release)
    unable = {"rdma"} if model.perftest_refusal and level == "full" else set()
    for host in report.hosts.values():
        assert host.tests_not_run.keys() == unable
        assert set(host.tests) == set(LEVELS[level]) - unable


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("cluster", CLUSTERS, ids=str)
def test_each_gpu_gets_the_nics_beside_it_and_the_fabrics_profile(cluster, release):
    host, model = run(cluster, 2, release=release, level="inspect").hosts["h2"], cluster.host(2, release)
    assert [device for rail in host.rails for device in rail.devices] == [nic.device for nic in model.rails]
    assert [rail.gpu for rail in host.rails] == [gpu.function.address for gpu in model.gpus]
    assert host.record.profile.name == PROFILES[cluster]
    assert host.record.profile.env["NCCL_SOCKET_IFNAME"] == f"={model.other_nics[0].interface}"


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("cluster", CLUSTERS, ids=str)
def test_inspection_reads_all_of_a_healthy_host(cluster, release):
    reading = healthy(cluster, release, cluster.host().identity)
    assert reading.facts["not_run"] + reading.after["not_run"] == []


@pytest.mark.parametrize(
    ("cluster", "classes"),
    [
        (MI300X, {"NCCL_IB_GID_INDEX": "3", "NCCL_IB_TC": str(4 * 26)}),
        (MI355X, {"NCCL_IB_GID_INDEX": "1", "NCCL_IB_TC": str(4 * 24), "NCCL_IB_FIFO_TC": str(4 * 46)}),
    ],
    ids=["mi300x", "mi355x"],
)
def test_roce_gets_the_gid_and_the_classes_that_its_nics_are_set_up_for(cluster, classes):
    env = run(cluster, 2, level="inspect").hosts["h1"].record.profile.env
    assert {name: env[name] for name in classes} == classes


@pytest.mark.parametrize("cluster", CLUSTERS, ids=str)
def test_the_report_fits_the_schema(cluster):
    stored = validated(as_stored(run(cluster, 2, level="quick")))
    assert (findings_of(stored), not_good(stored)) == (set(), {})


@pytest.mark.parametrize("cluster", [GB200, MI355X], ids=str)
def test_a_copy_has_the_facts_that_reading_that_host_gives(cluster):
    host = cluster.host(200)
    copied, own = healthy(cluster, CURRENT, host.identity), read(host)
    for reading in (copied, own):
        del reading.facts["system"]["instance"]
    assert copied == own


# Each fault changes a host, and returns the checks and the components that must be named.


def rail_of_the_slot(host):
    """Its NICs, and its name."""
    size = len(host.rails) // len(host.gpus)
    nics = host.rails[SLOT * size : (SLOT + 1) * size]
    return nics, "+".join(nic.device for nic in nics)


def slow_nic(host):
    nics, name = rail_of_the_slot(host)
    nics[-1].share = 0.5
    return {("rail.slow", name)}


def nic_that_passes_nothing(host):
    nics, name = rail_of_the_slot(host)
    nics[-1].share = 0
    return {("rail.dead", name)}


def port_down(host):
    host.rails[SLOT].up = False
    return {("rail.down", host.rails[SLOT].device)}


def nic_gone(host):
    nic = host.rails[SLOT]
    host.remove(nic)
    return {("rail.missing", nic.device)}


def narrow_link_of_a_nic(host):
    host.rails[SLOT].function.link.width //= 2
    return {("rdma.pcie", host.rails[SLOT].device)}


def narrow_link_of_a_gpu(host):
    host.gpus[SLOT].function.link.width //= 2
    return {("gpu.pcie", host.gpus[SLOT].function.address)}


def uncorrectable_error(host):
    host.gpus[SLOT].uncorrectable_errors = 1
    return {("gpu.ecc", host.gpus[SLOT].function.address)}


def link_between_gpus_down(host):
    return {("gpu.links", gpu.function.address) for gpu in host.board.take_a_link_down(SLOT)}


def slow_gpu(host):
    host.gpus[SLOT].share = 0.7
    return {("gpu.slow", host.gpus[SLOT].function.address)}


def gpu_gone(host):
    host.remove(host.gpus[SLOT])
    return {("expect.gpus", "gpus")}


def fault_in_the_kernels_log(host):
    address = host.gpus[SLOT].function.address
    if isinstance(host.board, NvidiaBoard):
        host.later_log.append(f"NVRM: Xid (PCI:{address[:-2]}): 95, pid=8120, Uncontained: FBHUB. RST: Yes, D-RST: No")
        host.gpus[SLOT].recovery_action = "Reset"
        return {("kernel.gpu", address), ("gpu.reset", address)}
    host.later_log.append(f"amdgpu {address}: amdgpu: GPU reset begin!")
    return {("kernel.gpu", address)}


def no_peer_access(host):
    host.board.peer_access = "NS"
    return {("gpu.peer_access", "NVLink")}


def port_in_another_partition(host):
    host.rails[SLOT].pkeys = ("0x8002", "0x7fff", "0x0000", "0x0000")
    return {("rdma.pkey", host.rails[SLOT].device)}


COMMONEST = (slow_nic, port_down, narrow_link_of_a_gpu, uncorrectable_error, link_between_gpus_down)
FAULTS = (*COMMONEST, nic_that_passes_nothing, nic_gone, narrow_link_of_a_nic, slow_gpu, gpu_gone)
FAULTS += (fault_in_the_kernels_log,)
OWN_FAULTS = {
    DGX_H100: (no_peer_access, port_in_another_partition),
    GB200: (no_peer_access, port_in_another_partition),
    P5: (no_peer_access,),
}


def fault_cases():
    for cluster in CLUSTERS:
        for fault in (*FAULTS, *OWN_FAULTS.get(cluster, ())):
            yield case(cluster, fault, CURRENT, "quick", small(cluster), slow=fault not in COMMONEST)
            yield case(cluster, fault, PREVIOUS, "full", small(cluster), slow=True)
        for fault in (slow_nic, port_down):
            yield case(cluster, fault, CURRENT, "quick", large(cluster), slow=True)


@pytest.mark.parametrize(("cluster", "fault", "release", "level", "count"), list(fault_cases()))
def test_one_fault_is_named_alone(cluster, fault, release, level, count):
    host = cluster.host(FAULTY, release)
    expected = fault(host)
    report = run(cluster, count, level=level, release=release, changed=[host])
    assert findings(report) == {(host.identity.name, check, component) for check, component in expected}
    assert verdicts(report) == {host.identity.name: "bad"}
    assert not report.passed


def without_a_channel(number):
    host = GB200.host(number)
    host.board.imex_channels = ()
    return host


@pytest.mark.parametrize("count", [4, pytest.param(36, marks=pytest.mark.matrix)])
def test_racks_without_any_imex_channel_are_one_finding_about_the_setup(count):
    report = run(GB200, count, level="quick", changed=[without_a_channel(n) for n in range(1, count + 1)])
    assert findings(report) == {(None, "setup.imex", "IMEX")}
    assert len(report.findings) == 1
    assert verdicts(report) == dict.fromkeys(report.hosts, "untested")
    assert not report.passed


def test_one_tray_without_an_imex_channel_sits_out_and_is_not_bad():
    report = run(GB200, 36, level="quick", changed=[without_a_channel(FAULTY)])
    assert findings(report) == {(None, "setup.imex", "IMEX")}
    assert verdicts(report) == {"h3": "untested"}


@pytest.mark.parametrize("number", [FAULTY, 20])
def test_a_tray_whose_cluster_uuid_is_zero_is_named(number):
    host = GB200.host(number)
    host.board.cluster_uuid = NO_CLUSTER
    report = run(GB200, 36, level="quick", changed=[host])
    assert findings(report) == {(host.identity.name, "gpu.fabric", "fabric manager")}
    assert verdicts(report) == {host.identity.name: "bad"}
