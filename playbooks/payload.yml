---
- name: Write the payload
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Write the payload
      gpufleet.preflight.payload:
        dest: "{{ preflight_payload | default(omit) }}"
