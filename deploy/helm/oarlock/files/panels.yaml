# The dashboard, three panels to a row. Each query stands under its legend, and the chart fills in SERIES.
panels:
  - title: Requests
    unit: reqps
    queries:
      "{{model}} {{status}}": sum by (model, status) (rate(oarlock_requests_total{SERIES}[$__rate_interval]))
  - title: Latency
    unit: s
    queries:
      "{{model}} p50": histogram_quantile(0.5, sum by (model, le) (rate(oarlock_request_seconds_bucket{SERIES}[$__rate_interval])))
      "{{model}} p99": histogram_quantile(0.99, sum by (model, le) (rate(oarlock_request_seconds_bucket{SERIES}[$__rate_interval])))
  - title: Median latency by input size
    unit: s
    queries:
      "{{model}} {{size}}": histogram_quantile(0.5, sum by (model, size, le) (rate(oarlock_request_seconds_bucket{SERIES}[$__rate_interval])))
  - title: Mean time in each stage
    unit: s
    queries:
      "{{stage}}": >-
        sum by (stage) (rate(oarlock_stage_seconds_sum{SERIES}[$__rate_interval]))
        / sum by (stage) (rate(oarlock_stage_seconds_count{SERIES}[$__rate_interval]))
  - title: Worker saturation
    unit: percentunit
    queries:
      "{{pod}}": rate(oarlock_worker_busy_seconds_total{SERIES}[$__rate_interval]) / oarlock_workers{SERIES}
  - title: Cores of all replicas
    unit: short
    queries:
      used: sum(rate(process_cpu_seconds_total{SERIES}[$__rate_interval]))
      waited for: sum(rate(oarlock_cpu_wait_seconds_total{SERIES}[$__rate_interval]))
  - title: Requests in the server
    unit: short
    queries:
      "waiting for {{model}}": sum by (model) (oarlock_queue_depth{SERIES})
      in flight: sum(oarlock_requests_in_flight{SERIES})
  - title: Memory of the largest replica
    unit: bytes
    queries:
      resident, with the PDF renderers: >-
        max(sum by (pod) ({__name__=~"process_resident_memory_bytes|oarlock_children_resident_bytes",SERIES}))
      budget: max(oarlock_memory_limit_bytes{SERIES})
      arenas: max(oarlock_arena_bytes{SERIES,memory="host"})
      weights: max(oarlock_weight_bytes{SERIES,memory="host"})
      request bodies: max(oarlock_request_bytes{SERIES})
  - title: Scopes
    unit: short
    queries:
      "{{state}}": sum by (state) (oarlock_scopes{SERIES})
      allocations a second: sum(rate(oarlock_scope_allocations_total{SERIES}[$__rate_interval]))
  - title: Replicas
    unit: short
    queries:
      up: sum(up{SERIES})
      "{{model}} {{version}} ready": sum by (model, version) (oarlock_model_state{SERIES,state="ready"})
  - title: GPU time
    unit: percentunit
    queries:
      "{{pod}}": sum by (pod) (rate(oarlock_device_seconds_total{SERIES}[$__rate_interval]))
  - title: GPU memory of the largest replica
    unit: bytes
    queries:
      arenas: max(oarlock_arena_bytes{SERIES,memory="device"})
      weights: max(oarlock_weight_bytes{SERIES,memory="device"})
      pinned on the host: max(oarlock_pinned_bytes{SERIES})
  - title: GPU transfers
    unit: Bps
    queries:
      "{{model}}": sum by (model) (rate(oarlock_transferred_bytes_total{SERIES}[$__rate_interval]))
