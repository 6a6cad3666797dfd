---
# Runs from a clone: Ansible finds the collection through the links in collections/, beside this file.
- name: Preflight
  ansible.builtin.import_playbook: playbooks/preflight.yml
