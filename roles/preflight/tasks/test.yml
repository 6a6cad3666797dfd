---
- name: Start the pods
  gpufleet.preflight.run:
    run: "{{ _preflight_run.preflight_journal }}"
    step: start
  when: _preflight_run.has_pods
  run_once: true

# A host's failure is recorded for the report; it must not take the host out of the play.
- name: Inspect the hosts
  gpufleet.preflight.node_facts:
    run: "{{ _preflight_run.preflight_journal }}"
  ignore_errors: true
  ignore_unreachable: true

- name: Form the node groups
  gpufleet.preflight.run:
    run: "{{ _preflight_run.preflight_journal }}"
    step: plan
  register: _preflight_plan
  run_once: true

# To skip a task costs a process for each host, so a task that has no work is skipped once for all.
- name: Write the NCCL environment
  gpufleet.preflight.nccl_env:
    run: "{{ _preflight_run.preflight_journal }}"
  when: _preflight_plan.writes_environment
  run_once: "{{ not _preflight_plan.writes_environment | default(false) }}"
  ignore_errors: true
  ignore_unreachable: true

- name: Build or reuse the venv
  gpufleet.preflight.venv:
    run: "{{ _preflight_run.preflight_journal }}"
  when: _preflight_plan.builds_venv
  run_once: "{{ not _preflight_plan.builds_venv | default(false) }}"
  ignore_errors: true
  ignore_unreachable: true

- name: Measure
  ansible.builtin.import_tasks: measure.yml
  when: _preflight_plan.measures

- name: Judge and write the report
  gpufleet.preflight.run:
    run: "{{ _preflight_run.preflight_journal }}"
    step: judge
  register: _preflight_verdict
  run_once: true

- name: Give each host its result
  gpufleet.preflight.run:
    run: "{{ _preflight_run.preflight_journal }}"
    step: publish

- name: Give each host its verdict
  gpufleet.preflight.run:
    run: "{{ _preflight_run.preflight_journal }}"
    step: conclude
  when: _preflight_verdict.fails_hosts
  run_once: "{{ not _preflight_verdict.fails_hosts | default(false) }}"
