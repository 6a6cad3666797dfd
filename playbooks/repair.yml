---
- name: Choose the hosts to reboot
  hosts: "{{ lookup('gpufleet.preflight.play_hosts', 'repair', 'localhost') }}"
  gather_facts: false
  tasks:
    - name: Choose the hosts, and reboot those that the scheduler can
      gpufleet.preflight.repair:
        nodes: "{{ preflight_nodes | default(omit) }}"
        report: "{{ preflight_report | default(omit) }}"
      register: _preflight_repair

    - name: Gather those that need SSH
      ansible.builtin.add_host:
        name: "{{ item }}"
        groups: rebooted_over_ssh
      loop: "{{ _preflight_repair.over_ssh | list }}"
      changed_when: false

- name: Reboot hosts over SSH
  hosts: "{{ 'rebooted_over_ssh' if groups.rebooted_over_ssh | default([]) else '!all' }}"
  gather_facts: false
  strategy: ansible.builtin.linear
  # A host's failure is told at the end; it must not keep the others from their recheck.
  ignore_errors: true  # noqa: ignore-errors
  ignore_unreachable: true
  tasks:
    - name: Reboot them
      gpufleet.preflight.reboot:
        begun: "{{ hostvars.localhost._preflight_repair }}"
        state: asked
      become: true
      register: _preflight_asked

    - name: Wait for their new boot ids
      gpufleet.preflight.reboot:
        begun: "{{ hostvars.localhost._preflight_repair }}"
        state: back
      when: _preflight_asked is success and _preflight_asked.left is not defined
      register: _preflight_back

- name: Wait for the hosts
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Wait until the scheduler has them again
      gpufleet.preflight.repair:
        begun: "{{ _preflight_repair }}"
      register: _preflight_rebooted

- name: Recheck the hosts that are back
  ansible.builtin.import_playbook: recheck.yml
  vars:
    _preflight_after_a_reboot: "{{ hostvars.localhost._preflight_rebooted.nodes }}"

- name: Conclude
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Fail if a host could not be repaired
      ansible.builtin.fail:
        msg: "{{ _preflight_rebooted.failure }}"
      when: _preflight_rebooted.failure | length > 0
