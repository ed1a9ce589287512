# Values for the prometheus-adapter chart. They give the autoscaler its `saturation` and `queueWait` metrics.
rules:
  custom:
    - name: {matches: .*, as: oarlock_worker_saturation}
      seriesQuery: oarlock_worker_busy_seconds_total{namespace!="",pod!=""}
      resources: &pods
        overrides:
          namespace: {resource: namespace}
          pod: {resource: pod}
      metricsQuery: >-
        sum by (<<.GroupBy>>) (rate(oarlock_worker_busy_seconds_total{<<.LabelMatchers>>}[1m]))
        / sum by (<<.GroupBy>>) (oarlock_workers{<<.LabelMatchers>>})
    # An idle pod reports 0 rather than nothing, or else the autoscaler would never scale down.
    - name: {matches: .*, as: oarlock_queue_wait_seconds}
      seriesQuery: oarlock_workers{namespace!="",pod!=""}
      resources: *pods
      metricsQuery: >-
        sum by (<<.GroupBy>>) (rate(oarlock_stage_seconds_sum{stage="queue",<<.LabelMatchers>>}[1m]))
        / (sum by (<<.GroupBy>>) (rate(oarlock_stage_seconds_count{stage="queue",<<.LabelMatchers>>}[1m])) > 0)
        or 0 * sum by (<<.GroupBy>>) (oarlock_workers{<<.LabelMatchers>>})
