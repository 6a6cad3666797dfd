---
- name: Choose the hosts and their partners
  hosts: "{{ lookup('gpufleet.preflight.play_hosts', 'recheck', 'localhost') }}"
  gather_facts: false
  tasks:
    - name: Choose the hosts and their partners
      gpufleet.preflight.recheck:
        nodes: "{{ preflight_nodes | default(omit) }}"
        rebooted: "{{ _preflight_after_a_reboot | default(omit) }}"
        report: "{{ preflight_report | default(omit) }}"
      register: _preflight_recheck
      tags: always

    - name: Make hosts of them
      ansible.builtin.add_host:
        name: "{{ item.name }}"
        groups: rechecked
        ansible_connection: "{{ item.ansible_connection | default(omit) }}"
        ansible_remote_tmp: "{{ item.ansible_remote_tmp | default(omit) }}"
        slurm_job_id: "{{ item.slurm_job_id | default(omit) }}"
        slurm_node: "{{ item.slurm_node | default(omit) }}"
        preflight_unavailable: "{{ item.preflight_unavailable | default('') }}"
        _preflight_inherited: "json:{{ item.inherited }}"  # or older Ansible would read it as a mapping
      loop: "{{ _preflight_recheck.hosts }}"
      loop_control:
        label: "{{ item.name }}"
      changed_when: false
      tags: always

- name: Test them, and resume those that pass
  # --limit would leave out the play above, or the partners.
  hosts: >-
    {{ undef(hint='Name the hosts in preflight_nodes, not with --limit.') if ansible_limit is defined
       else 'rechecked' if groups.rechecked | default([])
       else '!all' }}
  gather_facts: false
  strategy: ansible.builtin.linear
  vars:
    preflight_fail: false
  tasks:
    - name: Test the hosts, and give them back whatever happens
      block:
        - name: Test the hosts
          ansible.builtin.import_role:
            name: gpufleet.preflight.preflight
            rolespec_validate: false  # the role checks its settings itself
      always:
        - name: Resume those that pass, and drain those that are bad  # noqa: run-once[task]
          gpufleet.preflight.recheck:
            prepared: "{{ hostvars.localhost._preflight_recheck }}"
            report: "{{ preflight_result.report | default(omit) }}"
          run_once: true
          tags: always
