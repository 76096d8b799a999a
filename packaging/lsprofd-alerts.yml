# Alert rules for Prometheus. List this file under rule_files, and scrape what --listen serves.
groups:
  - name: lsprofd
    rules:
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

      - alert: LsprofdPushIsBehind
        expr: lsprofd_push_windows_waiting > 40
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The backend is owed {{ $value }} windows of {{ $labels.instance }}."

      - alert: LsprofdPushLostWindows
        expr: increase(lsprofd_push_windows_lost_total[1h]) > 0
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
