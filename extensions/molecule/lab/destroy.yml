---
- name: Destroy
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Remove the inventory, which ends the lab
      ansible.builtin.file:
        path: "{{ molecule_ephemeral_directory }}/lab.yml"
        state: absent
