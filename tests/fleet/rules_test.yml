rule_files: [../../packaging/fleet/rules.yml]
evaluation_interval: 5m
tests:
  # After two hours, a tenth of the calls of `slows` and of `rare` take 1 s in place of 10 ms.
  - interval: 1m
    input_series:
      - {series: 'sonde_call_duration_seconds_bucket{function="slows", le="0.01"}', values: 0+600x120 72540+540x60}
      - {series: 'sonde_call_duration_seconds_bucket{function="slows", le="1"}', values: 0+600x181}
      - {series: 'sonde_call_duration_seconds_bucket{function="slows", le="+Inf"}', values: 0+600x181}
      - {series: 'sonde_call_duration_seconds_bucket{function="rare", le="0.01"}', values: 0+10x120 1209+9x60}
      - {series: 'sonde_call_duration_seconds_bucket{function="rare", le="1"}', values: 0+10x181}
      - {series: 'sonde_call_duration_seconds_bucket{function="rare", le="+Inf"}', values: 0+10x181}
      - {series: 'sonde_call_duration_seconds_bucket{function="steady", le="0.01"}', values: 0+540x181}
      - {series: 'sonde_call_duration_seconds_bucket{function="steady", le="1"}', values: 0+600x181}
      - {series: 'sonde_call_duration_seconds_bucket{function="steady", le="+Inf"}', values: 0+600x181}
    alert_rule_test:
      - {eval_time: 2h, alertname: SondeSlowerP99, exp_alerts: []}
      - eval_time: 2h25m
        alertname: SondeSlowerP99
        exp_alerts:
          - exp_labels: {function: slows}
            exp_annotations: {summary: The p99 of slows is over twice its usual}
  - interval: 1m
    input_series:
      - {series: 'sonde_heap_outstanding_bytes{site="leak"}', values: 0+1000000x240}
      - {series: 'sonde_heap_outstanding_bytes{site="cache"}', values: 0+10000000x30 300000000+0x210}
      - {series: 'sonde_drops_total{kind="record"}', values: 0+0x235 1+0x4}
    alert_rule_test:
      - eval_time: 4h
        alertname: SondeGrowingLeak
        exp_alerts:
          - exp_labels: {site: leak}
            exp_annotations: {summary: Memory from leak keeps growing by over 10 MiB an hour}
      - eval_time: 4h
        alertname: SondeDropsEvents
        exp_alerts:
          - exp_labels: {kind: record}
            exp_annotations: {summary: "sonde's figures are short: it counted record drops"}
