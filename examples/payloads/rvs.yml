---
# Untried: it needs AMD GPUs and the ROCm Validation Suite. Choose the configuration of your GPU model.
# rvs may exit 0 after a test that failed, so its output is searched too.
- name: rvs
  run: |
    /opt/rocm/bin/rvs -c /opt/rocm/share/rocm-validation-suite/conf/gst_single.conf > rvs.log 2>&1
    code=$?
    cat rvs.log
    ! grep -Eq 'pass: *FALSE|met: *FALSE|RVS-ERROR' rvs.log && exit "$code"
  timeout_s: 900
  soak: false
