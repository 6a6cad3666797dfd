---
- name: Verify
  hosts: all
  gather_facts: false
  vars:
    report: "{{ lookup('ansible.builtin.file', lab_shared ~ '/latest/report.json') | from_json }}"
    mine: "{{ report.hosts[inventory_hostname] }}"
    faulty: "{{ inventory_hostname == 'h2' }}"
  tasks:
    - name: The slow NIC is named, and nothing else
      ansible.builtin.assert:
        that:
          - not report.passed
          - mine.verdict == ('bad' if faulty else 'good')
          - mine.findings | selectattr('severity', 'eq', 'fail') | map(attribute='component') == (['rail1'] if faulty else [])
