---
# The older name of bundle.yml.
- name: Write the bundle
  hosts: "{{ lookup('gpufleet.preflight.play_hosts', 'payload', 'localhost') }}"
  gather_facts: false
  tasks:
    - name: Write the bundle
      gpufleet.preflight.payload:
        dest: "{{ preflight_bundle | default(preflight_payload) | default(omit) }}"
