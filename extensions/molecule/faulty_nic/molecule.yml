---
ansible:
  env:
    LAB_OPTIONS: --hosts 3 --slow h2:rail1
