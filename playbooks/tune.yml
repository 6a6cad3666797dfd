---
- name: Find the best NCCL settings
  # A play that matches no host exits 0, so an empty inventory has to reach the role, which refuses it.
  hosts: >-
    {{ 'all' if groups['all']
       else undef(hint='The inventory is missing or has no hosts.') if ansible_limit is defined
       else 'localhost' }}
  gather_facts: false
  strategy: ansible.builtin.linear
  vars:
    preflight_tune: true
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
