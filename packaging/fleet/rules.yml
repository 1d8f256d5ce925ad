groups:
  - name: sonde
    rules:
      - record: sonde_call_duration_seconds_bucket:rate5m
        expr: sum without (instance) (rate(sonde_call_duration_seconds_bucket[5m]))
      - record: sonde_call_duration_seconds:p99_5m
        expr: histogram_quantile(0.99, sonde_call_duration_seconds_bucket:rate5m)

      # Under a call a second, five minutes hold too few for a p99.
      - alert: SondeSlowerP99
        expr: |
          sonde_call_duration_seconds:p99_5m
            > 2 * quantile_over_time(0.5, sonde_call_duration_seconds:p99_5m[6h] offset 30m)
          and ignoring (le) sonde_call_duration_seconds_bucket:rate5m{le="+Inf"} > 1
        for: 10m
        annotations:
          summary: "The p99 of {{ $labels.function }} is over twice its usual"

      # A cache rises and falls, or levels off. A leak raises its low point, hour after hour.
      - alert: SondeGrowingLeak
        expr: |
          min_over_time(sonde_heap_outstanding_bytes[30m])
            - min_over_time(sonde_heap_outstanding_bytes[30m] offset 1h) > 10 * 2^20
        for: 2h
        annotations:
          summary: "Memory from {{ $labels.site }} keeps growing by over 10 MiB an hour"

      - alert: SondeDropsEvents
        expr: increase(sonde_drops_total[10m]) > 0
        annotations:
          summary: "sonde's figures are short: it counted {{ $labels.kind }} drops"
