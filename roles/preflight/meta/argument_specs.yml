---
# Made from the code by `make generate`.
argument_specs:
  main:
    short_description: Find the bad hosts of a cluster
    description: Inspects and measures every host of the play, writes a report, and fails the hosts that are not
      good.
    options:
      preflight_level:
        type: str
        default: quick
        description: 'How much is tested: C(inspect) (no torch, no traffic), C(quick) or C(full).'
      preflight_tests:
        type: raw
        description: 'Tests to run instead of the level''s: C(gemm), C(memory), C(rdma), C(rail), C(allreduce),
          C(alltoall), C(allgather), C(reducescatter), C(broadcast), C(p2p), C(ring), C(mesh), C(gradsync). If it
          names payloads, the other payloads do not run.'
      preflight_payloads:
        type: raw
        description: Your own test programs, each with C(name) and C(run). They run after the level's tests. Give
          a list, or a YAML file on the controller.
      preflight_group_sizes:
        type: raw
        description: 'The numbers of hosts in a collective. Unset: C(all), or C(2,4,all) at level C(full). An all-to-all
          then takes at most 16.'
      preflight_sizes_mb:
        type: raw
        description: 'The collectives'' message sizes in MiB. Unset: 256 on GPUs, where an all-reduce also runs
          1024, and 2 without; at level C(full), 2 to 1024 on GPUs and 1 to 4 without. On GPUs, unset sizes stop
          growing once an operation takes 0.1 s.'
      preflight_mesh:
        type: raw
        description: 'The job''s parallel layout, outermost axis first, such as C(pp=2,dp=auto,tp=8). Unset: C(tp)
          within hosts, C(dp) across them, and C(pp=2) on an even number from four.'
      preflight_mesh_axes:
        type: raw
        description: 'The mesh''s axes to measure, by name or position. Unset: all.'
      preflight_gradsync:
        type: raw
        description: 'Options of C(gradsync): C(strategies), C(ranks), C(ranks_between), C(communicators), C(bucket_mb),
          C(density), C(fuse).'
      preflight_communicator:
        type: raw
        description: NCCL's C(cga_cluster_size), C(min_ctas), C(max_ctas), C(net_name) and C(blocking), for every
          communicator.
      preflight_tune:
        type: bool
        default: false
        description: After the tests, compare the variants, and write no environment file. The C(tune) playbook
          sets it.
      preflight_variants:
        type: raw
        description: 'For C(tune): the variants by name, each with variables to add to C(preflight_env). Unset:
          the profile''s variants.'
      preflight_tune_for:
        type: str
        default: allreduce
        description: 'For C(tune): the test or payload whose speed decides.'
      preflight_soak:
        type: raw
        default: 0
        description: How long to hold every GPU and rail under load after the tests, such as C(90s), C(30m) or C(72h).
      preflight_cabling:
        type: str
        description: 'The cabling plan: a CSV file on the controller, with C(host), C(nic), C(switch) and C(port).'
      preflight_accept:
        type: bool
        default: false
        description: Write C(acceptance.html), and fail if an acceptance criterion was not measured. The default
          level is then C(full), and the default soak C(1h). The C(accept) playbook sets it.
      preflight_amend:
        type: str
        description: 'For C(accept): an earlier acceptance, whose report this run of some hosts amends.'
      preflight_port:
        type: int
        default: 0
        description: The TCP port of the host that leads the run. With 0, any free port of C(preflight_ports) is
          used.
      preflight_ports:
        type: raw
        description: 'The TCP ports on which we listen, such as C(29400-29499); at least 10. NCCL and gloo take
          theirs from the kernel''s C(ip_local_port_range). Unset: any.'
      preflight_pod_template:
        type: str
        description: A YAML file on the controller with the job's Pod, or a workload that holds one.
      preflight_selector:
        type: str
        description: 'For the C(kubernetes) playbook: a label selector for the nodes. Unset: the template''s own,
          or else all nodes.'
      preflight_namespace:
        type: str
        description: 'Where our pods go. Unset: the template''s, or else kubectl''s.'
      preflight_fail:
        type: bool
        default: true
        description: Whether the role fails the hosts that keep the run from passing. Either way, each has C(preflight_result).
      preflight_keep:
        type: int
        description: 'How many runs stay in C(preflight_report_dir); older ones are deleted. Unset: all.'
      preflight_report_dir:
        type: str
        default: reports
        description: Where reports go on the controller.
      preflight_min_good:
        type: int
        description: Pass when this many hosts of one group are good, and list them in C(selected_hosts.txt).
      preflight_baseline:
        type: str
        description: An earlier C(report.json), or its folder, to compare this run with; or C(auto), for the best
          speeds that lasted for several runs in C(preflight_report_dir).
      preflight_exports:
        type: raw
        description: 'More outputs: C(png) (needs matplotlib) and C(pdf) (needs matplotlib and reportlab).'
      preflight_silent:
        type: bool
        default: false
        description: Print only the verdict line and the report's path.
      preflight_slow_ratio:
        type: float
        default: 0.85
        description: A NIC is slow below this share of its peers' speed.
      preflight_device_ratio:
        type: float
        default: 0.85
        description: A GPU is slow below this share of its peers' speed.
      preflight_collective_ratio:
        type: float
        default: 0.75
        description: A collective is slow below this share of its speed on as many other hosts.
      preflight_baseline_ratio:
        type: float
        default: 0.85
        description: A NIC, GPU or group has slowed below this share of its speed in the baseline.
      preflight_drain_share:
        type: float
        default: 0.25
        description: C(drain), C(recheck) and a gate's C(--drain) keep at most this share of the cluster's nodes
          out of service.
      preflight_reboot_timeout_s:
        type: float
        default: 1800
        description: How long C(repair) waits for a host to come back from its reboot.
      preflight_loss_ratio:
        type: float
        default: 0.005
        description: A NIC is lossy when its share of TCP retransmissions is above this, and is four times that
          of the best rail.
      preflight_rail_warn_ratio:
        type: float
        default: 0.8
        description: A whole rail warns below this share of its port rate or C(rail_gbps).
      preflight_rail_fail_ratio:
        type: float
        default: 0.5
        description: A whole rail fails below this share of its port rate or C(rail_gbps).
      preflight_timeout_s:
        type: float
        default: 3600
        description: The whole run, including a venv build. A soak's time is added to it.
      preflight_probe_timeout_s:
        type: float
        default: 20
        description: Reading a host's GPUs, NICs and processes.
      preflight_host_timeout_s:
        type: float
        default: 10
        description: Silence during the measurements, after which a host counts as lost.
      preflight_join_timeout_s:
        type: float
        default: 60
        description: In a direct launch, waiting for the next host to start.
      preflight_start_timeout_s:
        type: float
        default: 300
        description: Importing torch and trying the GPUs; also the start of a pod.
      preflight_device_timeout_s:
        type: float
        default: 60
        description: Starting a worker and opening its device.
      preflight_init_timeout_s:
        type: float
        description: 'Connecting the ranks of a test, which NCCL also does in each first operation. Unset: 60 on
          GPUs, 2 without. On GPUs a retry gets twice as long.'
      preflight_transfer_timeout_s:
        type: float
        description: 'A test''s first small and first large message. Unset: the time for connecting on GPUs, 2 without.'
      preflight_measure_timeout_s:
        type: float
        description: 'Each block of timed messages. Unset: 30 on GPUs, 4 per MiB without.'
      preflight_skip_checks:
        type: raw
        description: Ids of inspection checks to leave out.
      preflight_waivers:
        type: raw
        description: 'Findings to accept, each with C(check), C(reason) and optionally C(host), C(component) and
          C(expires): a list, or a YAML file on the controller.'
      preflight_rules:
        type: raw
        description: 'Your own checks, each with C(name), C(when) (JMESPath over the facts), C(message) and optionally
          C(severity) and C(remedy): a list, or a YAML file on the controller.'
      preflight_allow_busy:
        type: bool
        default: false
        description: Test a host although a job is running on it.
      preflight_unavailable:
        type: str
        description: Why the host is out of service; it is then reported, and not contacted. Our inventories set
          it.
      preflight_group:
        type: str
        description: 'The host''s node group. Unset: hosts are grouped by GPU model, NIC vendor and link layer.
          Another NIC model at another rate, or another model of server with fewer GPUs or rails, forms its own
          group.'
      preflight_switch:
        type: str
        description: The host's leaf switch, so that a slow switch is not mistaken for slow hosts. A leaf that LLDP
          or route tracing finds has priority.
      preflight_block:
        type: str
        description: 'The part of the fabric that holds the host, other than its leaf: a Slurm block, or the leaves
          below one spine. Rings and C(preflight_min_good) keep the hosts of a block together.'
      preflight_rails:
        type: raw
        description: 'RDMA devices (C(mlx5_0), C(mlx5_0:2)) or interfaces to test, in rail order. Unset: discovered.'
      preflight_ranks_per_host:
        type: int
        description: 'Each host''s ranks in a collective. Unset: one per GPU, or 1 without GPUs.'
      preflight_expect:
        type: raw
        description: 'What the host should have and reach: C(gpus), C(gpu_model), C(rails), C(rail_gbps), C(gemm_tflops),
          C(memory_gb_per_s), C(allreduce_gb_per_s), C(max_temp_c), C(versions).'
      preflight_management_interface:
        type: str
        description: 'The interface on which hosts find each other. Unset: the one that SSH arrives on, or else
          the default route''s.'
      preflight_profile:
        type: str
        default: auto
        description: 'The NCCL settings for the fabric: C(auto), C(broadcom), C(ainic), C(mellanox_ib), C(mellanox_roce),
          C(efa), C(tcp), or a YAML file on the controller.'
      preflight_env:
        type: raw
        description: Environment variables that override the profile. C(null) removes one.
      preflight_env_dir:
        type: str
        description: 'Where the environment files go on the host. Unset: the work folder.'
      preflight_python:
        type: str
        description: 'A Python that has torch, preferably the job''s own. Unset: a venv is built.'
      preflight_launcher:
        type: raw
        description: A command that runs the tests in the job's container, such as C(apptainer exec --nv job.sif).
      preflight_venv:
        type: str
        description: 'The venv to build or reuse. Unset: a folder under C(~/.cache/gpufleet-preflight).'
      preflight_requirements:
        type: raw
        description: 'What to install instead of the torch build that fits the GPUs: pip requirements, or a C(.txt)
          file on the controller.'
      preflight_index_url:
        type: str
        description: The package index to install from.
      preflight_wheel_dir:
        type: str
        description: A folder of wheels on the host to install from, with no network.
      preflight_work_dir:
        type: str
        description: 'The private work folder on the host. Unset: C(/tmp/gpufleet-preflight-UID).'
