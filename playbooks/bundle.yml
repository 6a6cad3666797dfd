---
- name: Write the bundle
  hosts: "{{ lookup('gpufleet.preflight.play_hosts', 'bundle', 'localhost') }}"
  gather_facts: false
  tasks:
    - name: Write the bundle
      gpufleet.preflight.payload:
        dest: "{{ preflight_bundle | default(preflight_payload) | default(omit) }}"
