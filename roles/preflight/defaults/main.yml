---
# The defaults of the preflight_* variables are in meta/argument_specs.yml.

# One SSH command for each step instead of five. An inventory can override it.
ansible_pipelining: true
