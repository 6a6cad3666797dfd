---
argument_specs:
  main:
    short_description: Install one node's health check for Slurm's hooks
    description:
      - Installs the bundle, the node's part of a baseline, and the scripts C(prolog), C(epilog) and C(healthcheck).
      - It then runs the check once, without draining, and shows the verdict. It does not change C(slurm.conf).
    options:
      health_baseline:
        type: str
        description: A stored run on the controller, which lends its hosts and settings. Unset, C(preflight_baseline).
      health_settings:
        type: dict
        default: {}
        description: Settings without their prefix, such as C(drain_share) or C(expect). They override the baseline's.
      health_drain:
        type: bool
        default: true
        description: Whether the hooks drain a bad node. Otherwise they only log it.
      health_dir:
        type: str
        default: /opt/gpufleet-preflight
        description: Where the files go. It should be on a local disk.
      health_report_dir:
        type: str
        default: /var/log/gpufleet-preflight
        description: Where a node that drains itself writes its evidence.
      health_python:
        type: str
        default: /usr/bin/python3
        description: The full path of Python 3.9 or later on the nodes.
      health_path:
        type: str
        default: /usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/opt/rocm/bin
        description: The hooks' C(PATH). It must lead to C(sinfo), C(scontrol) and the GPU vendor's tool.
      health_slurm_conf:
        type: str
        default: ""
        description: The path of C(slurm.conf) on the nodes, where Slurm's commands do not find it by themselves.
