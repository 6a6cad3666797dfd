---
- name: Make the folder
  ansible.builtin.file:
    path: "{{ health_dir }}"
    state: directory
    owner: root
    mode: "0755"

- name: Install the bundle
  ansible.builtin.import_tasks: bundle.yml

- name: Install the node's part of the baseline
  ansible.builtin.copy:
    content: "{{ lookup('gpufleet.preflight.health_baseline', health_baseline, inventory_hostname) | to_json }}"
    dest: "{{ health_dir }}/baseline.json"
    owner: root
    mode: "0600"
  diff: false
  when: health_baseline is truthy

- name: Install the settings
  ansible.builtin.copy:
    content: "{{ {'report_dir': health_report_dir} | combine(health_settings) | to_nice_yaml }}"
    dest: "{{ health_dir }}/settings.yml"
    owner: root
    mode: "0600"

- name: Run the check once, without draining
  ansible.builtin.command:
    argv: "{{ _preflight_health_command }}"
  environment:
    PATH: "{{ health_path }}"
  register: health_result
  changed_when: false
  failed_when: health_result.stdout is falsy

- name: Install the hooks
  ansible.builtin.template:
    src: hook.sh.j2
    dest: "{{ health_dir }}/{{ item }}"
    owner: root
    mode: "0755"
  loop: [prolog, epilog, healthcheck]

- name: Say what was done  # noqa: run-once[task]
  ansible.builtin.debug:
    msg: >-
      The health check {{ 'would be' if ansible_check_mode else 'is' }} installed in {{ health_dir }}
      on {{ ansible_play_hosts | length }} of {{ ansible_play_hosts_all | length }} nodes.
  run_once: true

- name: Show the nodes that are not good
  ansible.builtin.debug:
    msg: "{{ health_result.stdout_lines }}"
  when: health_result.rc | default(0) != 0
