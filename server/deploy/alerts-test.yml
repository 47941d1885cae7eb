# Cases for `promtool test rules`: each alert fires on a sick node, and none on a sound one.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="syzring", instance="sick"}', values: 0x70}
      - {series: 'up{job="syzring", instance="sound"}', values: 1x70}
      - {series: 'syzring_ready{instance="sick"}', values: 0x70}
      - {series: 'syzring_ready{instance="sound"}', values: 1x70}
      - {series: 'syzring_checksum_failures_total{instance="sick"}', values: 0+1x70}
      - {series: 'syzring_checksum_failures_total{instance="sound"}', values: 3x70}
      - {series: 'syzring_scrub_damaged_tables{instance="sick"}', values: 1x70}
      - {series: 'syzring_scrub_damaged_tables{instance="sound"}', values: 0x70}
      - {series: 'syzring_requests_total{route="probe", status="200", instance="sick"}', values: 0+100x70}
      - {series: 'syzring_requests_total{route="probe", status="200", instance="sound"}', values: 0+1000x70}
      - {series: 'syzring_requests_total{route="probe", status="503", instance="sick"}', values: 0+2x70}
      - {series: 'syzring_requests_total{route="probe", status="503", instance="sound"}', values: 0+2x70}
      - {series: 'syzring_requests_total{route="probe", status="504", instance="sick"}', values: 0+2x70}
      - {series: 'syzring_requests_total{route="probe", status="504", instance="sound"}', values: 0+2x70}
      - {series: 'syzring_device_failed_reads_total{instance="sick"}', values: 0+1x70}
      - {series: 'syzring_device_failed_reads_total{instance="sound"}', values: 0x70}
      - {series: 'syzring_remote_down{instance="sick"}', values: 1x70}
      - {series: 'syzring_remote_down{instance="sound"}', values: 1x70}
      - {series: 'syzring_request_duration_seconds_bucket{route="probe", le="2.5", instance="sick"}', values: 0+90x70}
      - {series: 'syzring_request_duration_seconds_bucket{route="probe", le="2.5", instance="sound"}', values: 0+100x70}
      - {series: 'syzring_request_duration_seconds_bucket{route="probe", le="5", instance="sick"}', values: 0+100x70}
      - {series: 'syzring_request_duration_seconds_bucket{route="probe", le="5", instance="sound"}', values: 0+100x70}
      - {series: 'syzring_request_duration_seconds_bucket{route="probe", le="+Inf", instance="sick"}', values: 0+100x70}
      - {series: 'syzring_request_duration_seconds_bucket{route="probe", le="+Inf", instance="sound"}', values: 0+100x70}
      - {series: 'syzring_connections_closed_total{reason="refused", instance="sick"}', values: 0+1x70}
      - {series: 'syzring_connections_closed_total{reason="refused", instance="sound"}', values: 0x70}
      - {series: 'syzring_last_reload_failed{instance="sick"}', values: 1x70}
      - {series: 'syzring_last_reload_failed{instance="sound"}', values: 0x70}
      - {series: 'syzring_scrub_read_bytes_total{instance="sick"}', values: 9x70}
      - {series: 'syzring_scrub_read_bytes_total{instance="sound"}', values: 0+9x70}
      - {series: 'syzring_access_log_dropped_lines_total{instance="sick"}', values: 0+1x70}
      - {series: 'syzring_access_log_dropped_lines_total{instance="sound"}', values: 0x70}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertstate="firing"})
        eval_time: 70m
        exp_samples: [{labels: '{instance="sick"}', value: 13}]
