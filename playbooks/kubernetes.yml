---
- name: Find the nodes
  hosts: "{{ lookup('gpufleet.preflight.play_hosts', 'kubernetes', 'localhost') }}"
  gather_facts: false
  tasks:
    - name: List the nodes, unless the inventory has
      gpufleet.preflight.kubernetes_nodes:
        nodes: "{{ preflight_nodes | default(omit) }}"
      register: _preflight_nodes
      when: not groups.kubernetes_nodes | default([])
      tags: always

    - name: Make hosts of them
      ansible.builtin.add_host:
        name: "{{ item.name }}"
        groups: kubernetes_nodes
        ansible_connection: "{{ item.ansible_connection }}"
        ansible_remote_tmp: "{{ item.ansible_remote_tmp }}"
        kubernetes_labels: "{{ item.kubernetes_labels }}"
        preflight_switch: "{{ item.preflight_switch | default(omit) }}"
        preflight_block: "{{ item.preflight_block | default(omit) }}"
        preflight_unavailable: "{{ item.preflight_unavailable | default(omit) }}"
      loop: "{{ _preflight_nodes.hosts | default([]) }}"
      loop_control:
        label: "{{ item.name }}"
      changed_when: false
      tags: always

- name: Preflight
  hosts: "{{ lookup('gpufleet.preflight.play_hosts', 'kubernetes', 'kubernetes_nodes') }}"
  gather_facts: false
  strategy: ansible.builtin.linear
  tasks:
    - name: Test the hosts
      ansible.builtin.import_role:
        name: gpufleet.preflight.preflight
        rolespec_validate: false  # the role checks its settings itself
