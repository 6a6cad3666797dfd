---
- name: Verify
  hosts: all
  gather_facts: false
  tasks:
    - name: Use both as a job script does
      ansible.builtin.shell:
        cmd: . env/nccl-$(hostname).env && venv/bin/python -c 'import os, torch; print(os.environ["NCCL_SOCKET_IFNAME"])'
        chdir: "{{ lab_shared }}"
      register: job
      changed_when: false
      failed_when: job.stdout != '=rail0,rail1'
