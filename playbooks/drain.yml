---
- name: Drain the bad nodes
  hosts: "{{ lookup('gpufleet.preflight.play_hosts', 'drain', 'localhost') }}"
  gather_facts: false
  tasks:
    - name: Drain the bad nodes
      gpufleet.preflight.drain:
        report: "{{ preflight_report | default(omit) }}"
        # Without a reason, preflight_nodes of an inventory is meant for another playbook.
        nodes: "{{ preflight_nodes | default(omit) if preflight_reason is defined else omit }}"
        reason: "{{ preflight_reason | default(omit) }}"
        state: drained
