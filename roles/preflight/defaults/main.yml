---
# The defaults of the preflight_* variables are in meta/argument_specs.yml. An inventory overrides these two.

# One SSH command for each step instead of five.
ansible_pipelining: true  # noqa: var-naming[no-role-prefix]

# One warning for each host about its Python would bury the verdict.
ansible_python_interpreter: >-  # noqa: var-naming[no-role-prefix]
  {{ lookup('ansible.builtin.config', 'INTERPRETER_PYTHON') | regex_replace('^auto$', 'auto_silent') }}
