---
_preflight_health_command: >-
  {{ [health_python, '-I', health_dir ~ '/preflight.pyz', 'health', '--settings', health_dir ~ '/settings.yml']
     + (['--baseline', health_dir ~ '/baseline.json'] if health_baseline else []) }}
