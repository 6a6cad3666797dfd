---
- name: training
  push: [training_step.py]
  run: python training_step.py
  launch: ranks
  figure: '([0-9.]+) tokens/s'
  unit: tokens/s
