---
- name: Launch the runners
  gpufleet.preflight.benchmark:
    run: "{{ _preflight_run.preflight_journal }}"
    state: launched
  run_once: "{{ not _preflight_plan.measures | default(false) }}"
  ignore_errors: true
  ignore_unreachable: true

- name: Collect the measurements
  gpufleet.preflight.benchmark:
    run: "{{ _preflight_run.preflight_journal }}"
    state: collected
  register: _preflight_collected
  run_once: true

- name: Go on without a lost leader
  ansible.builtin.include_tasks: measure.yml
  when: _preflight_collected.again
  run_once: "{{ not _preflight_collected.again | default(false) }}"
