---
- name: Find the nodes
  hosts: localhost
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
        preflight_unavailable: "{{ item.preflight_unavailable | default(omit) }}"
      loop: "{{ _preflight_nodes.hosts | default([]) }}"
      loop_control:
        label: "{{ item.name }}"
      changed_when: false
      tags: always

- name: Preflight
  # A play that matches no host exits 0.
  hosts: "{{ 'kubernetes_nodes' if groups.kubernetes_nodes | default([]) else 'localhost' }}"
  gather_facts: false
  strategy: ansible.builtin.linear
  tasks:
    - name: Test the hosts
      ansible.builtin.import_role:
        name: gpufleet.preflight.preflight
        rolespec_validate: false  # the role checks its settings itself
  post_tasks:
    - name: Refuse a run that tags left empty  # noqa: run-once[task]
      gpufleet.preflight.run:
        step: left_out
      when: _preflight_run is undefined
      run_once: true
      tags: always
