---
- name: Say which nodes are out of service
  hosts: "{{ lookup('gpufleet.preflight.play_hosts', 'status', 'localhost') }}"
  gather_facts: false
  tasks:
    - name: Say which nodes are out of service
      gpufleet.preflight.status:
        report: "{{ preflight_report | default(omit) }}"
