# Prometheus's alerts for kiln daemons that the job `kiln` scrapes, at least once a minute.
groups:
  - name: kiln
    rules:
      - alert: KilnFleetDown
        expr: absent(up{job="kiln"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No kiln daemon answers.

      - alert: KilnNodeDown
        expr: up{job="kiln"} == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is down."

      - alert: KilnNodeRestarting
        expr: resets(kiln_uptime_seconds[30m]) >= 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps restarting. Check its memory."

      # A refused model is its user's affair, and has another status.
      - alert: KilnInternalErrors
        expr: increase(kiln_calls_total{status="INTERNAL"}[15m]) > 2
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} fails builds. kiln stats has the messages."

      - alert: KilnBusy
        expr: increase(kiln_rejections_total[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps turning requests away."

      - alert: KilnQueueSlow
        expr: histogram_quantile(0.9, rate(kiln_queue_duration_seconds_bucket[10m])) > 100
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Compiles wait for minutes on {{ $labels.instance }}. Add workers or nodes."

      - alert: KilnCacheFailing
        expr: kiln_cache_offline == 1 or increase(kiln_failed_stores_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} can't store what it compiles. Check its disk."

      - alert: KilnCacheDamaged
        expr: increase(kiln_damaged_entries_total[1h]) + increase(kiln_damaged_databases_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} found damage in its cache. Check its disk."

      - alert: KilnSharedCacheFailing
        expr: increase(kiln_shared_errors_total[5m]) + increase(kiln_shared_writes_dropped_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The shared cache fails {{ $labels.instance }}. Its log has the cause."

      - alert: KilnReloadFailed
        expr: increase(kiln_failed_reloads_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} kept its old tokens and certificates."

      - alert: KilnVersionsDiffer
        expr: count(count by (version) (kiln_build_info)) > 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Daemons of different versions share nothing. Finish the upgrade.
