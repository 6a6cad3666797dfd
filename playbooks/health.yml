---
- name: Install the health check for Slurm's hooks
  hosts: "{{ lookup('gpufleet.preflight.play_hosts', 'health', 'all') }}"
  gather_facts: false
  tasks:
    - name: Install the health check
      ansible.builtin.import_role:
        name: gpufleet.preflight.health
