# The chart fills in the words in capitals. docs/operations.md says what to do about each alert.
groups:
  - name: oarlock
    rules:
      - alert: OarlockDown
        expr: (sum(up{SERIES}) or vector(0)) < 1
        for: 2m
        labels: {severity: critical}
        annotations: {summary: No Oarlock replica answers}
      - alert: OarlockModelFailedToLoad
        expr: max by (model, version) (oarlock_model_load_failed{SERIES}) > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Version {{ $labels.version }} of {{ $labels.model }} does not load"}
      - alert: OarlockErrors
        expr: >-
          (sum(rate(oarlock_requests_total{SERIES,status=~"5..",status!="503"}[5m])) or vector(0))
          / sum(rate(oarlock_requests_total{SERIES}[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations: {summary: Over 1% of requests fail or time out in the server}
      - alert: OarlockOverloaded
        expr: >-
          (sum(rate(oarlock_requests_total{SERIES,status=~"429|503"}[5m])) or vector(0))
          / sum(rate(oarlock_requests_total{SERIES}[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations: {summary: Over 1% of requests are refused for lack of queue or memory}
      - alert: OarlockSaturated
        expr: sum(rate(oarlock_worker_busy_seconds_total{SERIES}[5m])) / sum(oarlock_workers{SERIES}) > 0.9
        for: 15m
        labels: {severity: warning}
        annotations: {summary: The workers are busy over 90% of the time}
      - alert: OarlockSlow
        expr: histogram_quantile(0.99, sum by (model, le) (rate(oarlock_request_seconds_bucket{SERIES}[5m]))) > P99_SECONDS
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "The p99 latency of {{ $labels.model }} is over P99_SECONDS s"}
      - alert: OarlockNearMemoryLimit
        expr: >-
          sum by (pod) ({__name__=~"process_resident_memory_bytes|oarlock_children_resident_bytes",SERIES})
          / MEMORY_BYTES > 0.9
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.pod }} uses over 90% of its memory limit"}
