---
- name: Converge
  hosts: all
  gather_facts: false
  vars:
    preflight_python: "{{ lab_python }}"
    preflight_rails: [rail0, rail1]
    preflight_report_dir: "{{ lab_shared }}"
  roles:
    - gpufleet.preflight.preflight
