---
- name: Build the bundle on the controller, and copy it
  block:
    - name: Make a folder for it  # noqa: run-once[task]
      ansible.builtin.tempfile:
        state: directory
      register: _preflight_health_folder
      delegate_to: localhost
      run_once: true
      become: false
      check_mode: false
      changed_when: false

    - name: Build it  # noqa: run-once[task]
      gpufleet.preflight.payload:
        dest: "{{ _preflight_health_folder.path }}/preflight.pyz"
      delegate_to: localhost
      run_once: true
      become: false
      check_mode: false
      changed_when: false

    - name: Copy it
      ansible.builtin.copy:
        src: "{{ _preflight_health_folder.path }}/preflight.pyz"
        dest: "{{ health_dir }}/preflight.pyz"
        owner: root
        mode: "0600"
  always:
    - name: Remove that folder  # noqa: run-once[task]
      ansible.builtin.file:
        path: "{{ _preflight_health_folder.path }}"
        state: absent
      delegate_to: localhost
      run_once: true
      become: false
      check_mode: false
      changed_when: false
      when: _preflight_health_folder.path is defined
