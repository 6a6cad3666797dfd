---
ansible:
  env:
    LAB_OPTIONS: --hosts 3
