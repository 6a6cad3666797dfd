---
- name: Create
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Start the lab
      ansible.builtin.command:
        argv: >-
          {{ [ansible_playbook_python, '-m', 'lab', 'up', '--inventory', molecule_ephemeral_directory ~ '/lab.yml']
             + lookup('ansible.builtin.env', 'LAB_OPTIONS').split() }}
        chdir: "{{ playbook_dir }}/../../../tests"
      changed_when: true
