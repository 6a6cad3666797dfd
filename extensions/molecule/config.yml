---
# Shared by the scenarios, which run on the namespace lab of tests/lab. They need root, and no Docker.
prerun: false
dependency:
  name: galaxy
  enabled: false
ansible:
  env:
    ANSIBLE_COLLECTIONS_PATH: ${MOLECULE_PROJECT_DIRECTORY}/collections
  executor:
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_EPHEMERAL_DIRECTORY}/lab.yml
  playbooks:
    create: ../lab/create.yml
    destroy: ../lab/destroy.yml
scenario:
  test_sequence: [create, converge, verify, destroy]
