---
ansible:
  env:
    LAB_OPTIONS: --hosts 2
scenario:
  test_sequence: [create, converge, idempotence, verify, destroy]
