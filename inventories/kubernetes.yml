---
# The nodes that kubectl shows. Give the job's pod in preflight_pod_template.
plugin: gpufleet.preflight.kubernetes
selector: nvidia.com/gpu.present=true
