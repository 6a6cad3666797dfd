---
- name: Build or reuse the venv
  gpufleet.preflight.venv:
    path: "{{ preflight_venv | default(omit) }}"
    requirements: "{{ preflight_requirements | default(omit) }}"
    index_url: "{{ preflight_index_url | default(omit) }}"
    wheel_dir: "{{ preflight_wheel_dir | default(omit) }}"
    timeout_s: "{{ preflight_timeout_s | default(omit) }}"
  register: venv_result
