---
# Made from the code by `make generate`.
argument_specs:
  main:
    short_description: Write the NCCL environment for each host's fabric
    description: Registers C(nccl_env_result), which has C(env), C(env_file) and C(conf_file).
    options:
      preflight_profile:
        type: str
        default: auto
        description: 'The NCCL settings for the fabric: C(auto), C(broadcom), C(ainic), C(mellanox_ib), C(mellanox_roce),
          C(efa), C(tcp), or a YAML file on the controller.'
      preflight_env:
        type: raw
        description: Environment variables that override the profile. C(null) removes one.
      preflight_rails:
        type: raw
        description: 'RDMA devices (C(mlx5_0), C(mlx5_0:2)) or interfaces to test, in rail order. Unset: discovered.'
      preflight_management_interface:
        type: str
        description: 'The interface on which hosts find each other. Unset: the one that SSH arrives on, or else
          the default route''s.'
      preflight_python:
        type: str
        description: 'A Python that has torch, preferably the job''s own. Unset: a venv is built.'
      preflight_launcher:
        type: raw
        description: A command that runs the tests in the job's container, such as C(apptainer exec --nv job.sif).
      preflight_env_dir:
        type: str
        description: 'Where the environment files go on the host. Unset: the work folder.'
      preflight_work_dir:
        type: str
        description: 'The private work folder on the host. Unset: C(/tmp/gpufleet-preflight-UID).'
