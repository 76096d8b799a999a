# Alert rules for Prometheus. List this file under rule_files, and scrape what --listen serves.
groups:
  - name: lsprofd
    rules:
      # A target is known as lsprofd's by its metrics of the last day, whatever its job is called.
      - alert: LsprofdDown
        expr: up == 0 and on (job, instance) last_over_time(lsprofd_build_info[1d])
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "lsprofd on {{ $labels.instance }} does not answer. Run lsprofd check there."

      # A watchdog or a liveness probe restarts a broken daemon before LsprofdBroken can fire.
      - alert: LsprofdRestarting
        expr: >-
          changes(process_start_time_seconds[30m]) > 2
          and ignoring (version) last_over_time(lsprofd_build_info[30m])
        labels:
          severity: warning
        annotations:
          summary: "lsprofd on {{ $labels.instance }} has restarted {{ $value }} times in 30 minutes."

      - alert: LsprofdBroken
        expr: lsprofd_healthy == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "lsprofd on {{ $labels.instance }} keeps no profiles. Run lsprofd status there."

      - alert: LsprofdDegraded
        expr: lsprofd_degraded == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Profiles of {{ $labels.instance }} lack stacks or names: {{ $labels.cause }}. lsprofd status gives the fix."

      # Windows that are longer than the default would expire before 40 of them had gathered.
      # A partial success is no good push, but leaves nothing waiting. The next alert reports it.
      - alert: LsprofdPushIsBehind
        expr: >-
          lsprofd_push_windows_waiting > 40
          or lsprofd_push_windows_waiting > 0
          and time() - lsprofd_push_last_success_timestamp_seconds > 600
          unless ignoring (outcome) increase(lsprofd_push_requests_total{outcome="partial"}[10m]) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} windows of {{ $labels.instance }} wait for the backend. lsprofd status says why."

      # increase() misses the windows that a daemon gives up before its first scrape.
      - alert: LsprofdPushLostWindows
        expr: >-
          increase(lsprofd_push_windows_lost_total[1h]) > 0
          or lsprofd_push_windows_lost_total > 0
          and ignoring (reason) time() - process_start_time_seconds < 3600
        labels:
          severity: warning
        annotations:
          summary: "lsprofd on {{ $labels.instance }} has given up windows: {{ $labels.reason }}."

      - alert: LsprofdCannotWriteHistory
        expr: lsprofd_store_writable == 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "The disk of {{ $labels.instance }} takes no windows."

      - alert: LsprofdReloadRefused
        expr: lsprofd_last_reload_successful == 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "lsprofd on {{ $labels.instance }} runs with an old configuration, and may not start again."
