# Alert rules for Prometheus. They expect the scrape job to be named "syzring".
groups:
  - name: syzring
    rules:
      - alert: SyzringDown
        expr: up{job="syzring"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The server does not answer.
      - alert: SyzringDiskStuck
        expr: syzring_ready == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A device has stopped ending reads. The log names it.
      - alert: SyzringChecksumFailed
        expr: increase(syzring_checksum_failures_total[1h]) > 0
        labels: {severity: critical}
        annotations:
          summary: A segment failed its checksum. syzring_damaged_segment_failures names the file.
      - alert: SyzringTableDamaged
        expr: syzring_damaged_tables > 0
        labels: {severity: critical}
        annotations:
          summary: A table has failed its checksum, and gives only errors. The log names it.
      - alert: SyzringScrubFoundDamage
        expr: syzring_scrub_damaged_tables > 0
        labels: {severity: critical}
        annotations:
          summary: The scrub found a damaged table. The log names it.
      - alert: SyzringRequestsFailing
        expr: |
          sum without (route, status) (rate(syzring_requests_total{status=~"500|504"}[5m]))
            / sum without (route, status) (rate(syzring_requests_total{route!="other"}[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Over 1% of requests fail or time out.
      - alert: SyzringReadsFailing
        expr: increase(syzring_device_failed_reads_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: Reads have failed. See the server's log, and for a disk the kernel's.
      - alert: SyzringRemoteDown
        expr: syzring_remote_down == 1 and rate(syzring_device_failed_reads_total[5m]) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A mirror or bucket does not answer. The log gives the cause.
      - alert: SyzringOverloaded
        expr: |
          sum without (route, status) (rate(syzring_requests_total{route!="other", status="503"}[5m]))
            / sum without (route, status) (rate(syzring_requests_total{route!="other"}[5m])) > 0.01
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of requests are refused.
      - alert: SyzringSlow
        expr: histogram_quantile(0.99, rate(syzring_request_duration_seconds_bucket{route="probe"}[10m])) > 2.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The p99 of probes is over 2.5 s.
      - alert: SyzringConnectionsRefused
        expr: increase(syzring_connections_closed_total{reason="refused"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Raise --max-connections or the limit on open files.
      - alert: SyzringReloadFailed
        expr: syzring_last_reload_failed == 1
        labels: {severity: warning}
        annotations:
          summary: The last reload failed, so older tables are served.
      - alert: SyzringScrubStalled
        expr: rate(syzring_scrub_read_bytes_total[30m]) == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The scrub reads nothing.
      - alert: SyzringAccessLogLosingLines
        expr: increase(syzring_access_log_dropped_lines_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: The access log is too slow, or its disk is full.
