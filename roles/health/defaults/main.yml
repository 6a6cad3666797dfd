---
health_baseline: "{{ preflight_baseline | default('') }}"
health_settings: {}
health_drain: true
health_dir: /opt/gpufleet-preflight
health_report_dir: /var/log/gpufleet-preflight
health_python: /usr/bin/python3
health_path: /usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/opt/rocm/bin
health_slurm_conf: ""
