---
# This needs AMD GPUs and the ROCm Validation Suite. Name the configuration of your GPU model in preflight_env, such as
# RVS_CONF: MI300X/gst_single.conf. The shipped gst_selfcheck.conf injects errors, so it fails on healthy GPUs too.
# The configurations take one GPU after another, which would outlast the deadline, so a parallel copy is run.
# rvs exits 0 after a missed target or a wrong product, so its output is searched too.
- name: rvs
  run: |
    rocm=${ROCM_PATH:-/opt/rocm}
    conf=$rocm/share/rocm-validation-suite/conf/${RVS_CONF:-gst_single.conf}
    sed -e '/^ *parallel:/d' -e 's/^\( *\)module:.*/&\n\1parallel: true/' "$conf" > parallel.conf || exit 127
    "$rocm/bin/rvs" -c parallel.conf > rvs.log 2>&1
    code=$?
    cat rvs.log
    ! grep -E 'pass: *FALSE|met: *FALSE|(self|accu)-check error|RVS-ERROR' rvs.log && exit "$code"
  timeout_s: 900
  soak: false
