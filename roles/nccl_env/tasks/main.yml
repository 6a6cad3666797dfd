---
- name: Write the NCCL environment
  gpufleet.preflight.nccl_env:
    profile: "{{ preflight_profile | default(omit) }}"
    env: "{{ preflight_env | default(omit) }}"
    rails: "{{ preflight_rails | default(omit) }}"
    management_interface: "{{ preflight_management_interface | default(omit) }}"
    python: "{{ preflight_python | default(omit) }}"
    launcher: "{{ preflight_launcher | default(omit) }}"
    dest: "{{ preflight_env_dir | default(omit) }}"
    work_dir: "{{ preflight_work_dir | default(omit) }}"
  register: nccl_env_result
