---
# For the metrics.prom of a nightly run. A busy host is no alarm, unless it is never tested.
# While a run is going every host is `untested`, which keep_firing_for bridges. It needs Prometheus 2.42.
groups:
  - name: preflight
    rules:
      - alert: PreflightHostBad
        expr: preflight_host_verdict{verdict="bad"} == 1
        keep_firing_for: 1h
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.host }} is bad."}
      - alert: PreflightHostInDoubt
        expr: preflight_host_verdict{verdict=~"suspect|unreachable"} == 1
        keep_firing_for: 1h
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.host }} is {{ $labels.verdict }}."}
      - alert: PreflightSharedFault
        expr: preflight_findings{host="", severity="fail"} > 0
        keep_firing_for: 1h
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.check }} on {{ $labels.component }}."}
      - alert: PreflightCannotTest
        expr: preflight_findings{host!="", check=~"setup\\..*", check!="setup.pod"} > 0
        keep_firing_for: 1h
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.host }} could not be set up."}
      - alert: PreflightHostNeverTested
        expr: preflight_host_verdict{verdict="untested"} == 1
        for: 7d
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.host }} has not been tested for a week."}
      - alert: PreflightNotFinishing
        expr: preflight_finished == 0
        for: 3h
        labels: {severity: warning}
        annotations: {summary: The last run did not come to its end.}
      - alert: PreflightNotRunning
        expr: time() - preflight_start_time_seconds > 26 * 3600 or absent(preflight_start_time_seconds)
        for: 30m
        labels: {severity: warning}
        annotations: {summary: No run has begun for over a day.}
