---
- name: Judge a stored run again
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Judge a stored run again
      gpufleet.preflight.rejudge:
        report: "{{ preflight_report | default(omit) }}"
      register: _preflight_rejudged
  post_tasks:
    - name: Refuse a run that tags left empty
      gpufleet.preflight.run:
        step: left_out
      when: _preflight_rejudged is undefined
      tags: always
