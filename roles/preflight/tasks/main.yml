---
- name: Refuse an Ansible that is too old
  ansible.builtin.fail:
    msg: gpufleet.preflight needs ansible-core 2.16 or later, and this is {{ ansible_version.string }}.
  when: (ansible_version.major, ansible_version.minor) < (2, 16)
  run_once: true

- name: Read the settings
  block:
    - name: Read the settings
      gpufleet.preflight.run:
        step: validate
      register: _preflight_settings
      no_log: true
  rescue:
    - name: Show the error that no_log has hidden
      ansible.builtin.fail:
        msg: "{{ inventory_hostname }}: {{ _preflight_settings.msg | default('its settings cannot be read') }}"

- name: Open the run
  gpufleet.preflight.run:
    step: open
  register: _preflight_run
  run_once: true

- name: Test the hosts
  ansible.builtin.import_tasks: test.yml
  when: _preflight_run.preflight_journal is defined  # check mode opens no run
