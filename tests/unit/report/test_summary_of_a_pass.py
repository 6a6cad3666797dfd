import re
from dataclasses import replace

from ansible_collections.gpufleet.preflight.plugins.plugin_utils._report.terminal import summary

from simulation.cluster import simulated_run


def lines_of(report, folder, **options):
    return [line for _, line in summary(report, folder, silent=False, **options)]


def with_files(report, path_of):
    hosts = {}
    for name, host in report.hosts.items():
        profile = replace(host.record.profile, env_file=path_of(name))
        hosts[name] = replace(host, record=replace(host.record, profile=profile))
    return replace(report, hosts=hosts)


def test_a_criterion_says_what_was_required_and_what_was_found(tmp_path):
    report = simulated_run(3, tests="rail", expect={"rails": 8})
    lines = lines_of(report, tmp_path)
    assert "Criterion met: Number of NICs with a link. Required: 8. Worst value: 8, on all hosts." in lines


def test_it_gives_the_main_speeds(tmp_path):
    said = "\n".join(lines_of(simulated_run(4), tmp_path))
    assert re.search(r"Network: the median NIC carries \d+ Gb/s; allreduce on 4 hosts gives [\d.]+ GB/s", said)
    assert re.search(r"Median GPU: gemm.* \d+ TFLOP", said)


def test_the_environment_has_one_path_for_all_hosts_only_where_that_is_true(tmp_path):
    report = simulated_run(2, tests="rail")
    alike = with_files(report, lambda name: f"/tmp/w/nccl-{name}.env")
    assert lines_of(alike, tmp_path)[-3] == "RCCL environment, on each host: /tmp/w/nccl-$(hostname).env"
    apart = with_files(report, lambda name: f"/home/{name}/nccl-{name}.env")
    assert lines_of(apart, tmp_path)[-3] == "RCCL environment, on h1: /home/h1/nccl-h1.env"


def test_details_give_way_and_say_so(tmp_path):
    report = simulated_run(
        3, accept=True, soak="60s", expect={"gpus": 8, "rails": 8, "rail_gbps": 400, "gemm_tflops": 1}
    )
    whole, short = lines_of(report, tmp_path), lines_of(report, tmp_path, most_lines=13)
    assert len(whole) > 13 >= len(short)
    assert short[-4:] == whole[-4:]
    assert any(re.fullmatch(r"The report has \d+ more lines like this\.", line) for line in short)


def test_a_declared_rate_that_no_port_shows_is_still_said_to_be_used(tmp_path):
    report = simulated_run(2, tests="rail", expect={"rail_gbps": 400}, skip_checks="expect.rail_gbps")
    (note,) = (line for line in lines_of(report, tmp_path) if "Link rate of each NIC" in line)
    assert "the measured speeds were still compared with this rate" in note
