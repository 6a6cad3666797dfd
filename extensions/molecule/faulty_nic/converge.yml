---
- name: Converge
  hosts: all
  gather_facts: false
  vars:
    preflight_python: "{{ lab_python }}"
    preflight_rails: [rail0, rail1]
    preflight_report_dir: "{{ lab_shared }}"
  tasks:
    - name: Go on after the role has failed a host
      block:
        - name: Run the preflight
          ansible.builtin.import_role:
            name: gpufleet.preflight.preflight
      rescue:
        - name: Only the faulty host failed
          ansible.builtin.assert:
            that: inventory_hostname == 'h2'
