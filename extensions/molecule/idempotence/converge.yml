---
- name: Converge
  hosts: all
  gather_facts: false
  vars:
    preflight_env_dir: "{{ lab_shared }}/env"
    preflight_venv: "{{ lab_shared }}/venv"
  roles:
    - gpufleet.preflight.nccl_env
    - gpufleet.preflight.venv
