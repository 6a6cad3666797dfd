---
- name: Verify
  hosts: all
  gather_facts: false
  vars:
    report: "{{ lookup('ansible.builtin.file', lab_shared ~ '/latest/report.json') | from_json }}"
  tasks:
    - name: Every host is good, and was measured
      ansible.builtin.assert:
        that:
          - report.passed
          - report.hosts[inventory_hostname].verdict == 'good'
          - report.hosts[inventory_hostname].tests is superset(['rail', 'allreduce'])
