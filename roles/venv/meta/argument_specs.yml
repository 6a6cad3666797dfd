---
# Made from the code by `make generate`.
argument_specs:
  main:
    short_description: Build or reuse a venv with the torch that fits the GPUs
    description: Registers C(venv_result), which has C(path), C(python) and C(torch).
    options:
      preflight_venv:
        type: str
        description: 'The venv to build or reuse. Unset: a folder under C(~/.cache/gpufleet-preflight).'
      preflight_requirements:
        type: raw
        description: 'What to install instead of the torch build that fits the GPUs: pip requirements, or a C(.txt)
          file on the controller.'
      preflight_index_url:
        type: str
        description: The package index to install from.
      preflight_wheel_dir:
        type: str
        description: A folder of wheels on the host to install from, with no network.
      preflight_timeout_s:
        type: float
        default: 3600
        description: The whole run, including a venv build. A soak's time is added to it.
