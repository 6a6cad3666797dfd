---
- name: Drain the bad nodes
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Drain the bad nodes
      gpufleet.preflight.drain:
        report: "{{ preflight_report | default(omit) }}"
        state: drained
