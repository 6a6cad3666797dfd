---
# Four MI300X hosts with eight Broadcom Thor 2 rails. Copy this file and put in your own hosts.
all:
  hosts:
    gpu[01:04].example.com:
  vars:
    preflight_profile: broadcom
    preflight_expect:
      gpus: 8
      rails: 8
      rail_gbps: 400
    # One host builds this on the shared filesystem. Or set preflight_python to the job's own interpreter.
    preflight_venv: /shared/venvs/preflight
    # Job scripts can then: source /shared/nccl/nccl-$(hostname).env
    preflight_env_dir: /shared/nccl
