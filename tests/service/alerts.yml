# For promtool test rules.
rule_files:
  - ../../packaging/lsprofd-alerts.yml
tests:
  - name: lasting degradation fires with its cause and then clears, and a short one never fires
    interval: 1m
    input_series:
      - series: lsprofd_degraded{instance="lasting", cause="readers_killed"}
        values: 0 1x8 0x5
      - series: lsprofd_degraded{instance="lasting", cause="starved"}
        values: 0x15
      - series: lsprofd_degraded{instance="short", cause="starved"}
        values: 0x4 1x2 0x7
    alert_rule_test:
      - alertname: LsprofdDegraded
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, instance: lasting, cause: readers_killed}
            exp_annotations:
              summary: "Profiles of lasting lack stacks or names: readers_killed. lsprofd status gives the fix."
      - alertname: LsprofdDegraded
        eval_time: 11m

  - name: a daemon that stays away fires, and a restart or another program's target does not
    interval: 1m
    input_series:
      - series: up{job="any", instance="gone", pod="new"}
        values: _ _ 0x120
      - series: lsprofd_build_info{job="any", instance="gone", pod="old", version="1"}
        values: 1 1 stale
      - series: up{job="any", instance="back"}
        values: 1 1 0x4 1x115
      - series: lsprofd_build_info{job="any", instance="back", version="1"}
        values: 1 1 stale
      - series: lsprofd_build_info{job="any", instance="back", version="2"}
        values: _x7 1x115
      - series: up{job="other", instance="gone"}
        values: 0x122
    alert_rule_test:
      - alertname: LsprofdDown
        eval_time: 5m
      - alertname: LsprofdDown
        eval_time: 2h
        exp_alerts:
          - exp_labels: {severity: warning, job: any, instance: gone, pod: new}
            exp_annotations:
              summary: lsprofd on gone does not answer. Run lsprofd check there.

  - name: repeated restarts fire and then clear, and an upgrade or another program's restarts do not
    interval: 1m
    input_series:
      - series: process_start_time_seconds{job="any", instance="looping"}
        values: 0 0 120 120 240 240 360x50
      - series: lsprofd_build_info{job="any", instance="looping", version="1"}
        values: 1x56
      - series: process_start_time_seconds{job="any", instance="upgraded"}
        values: 0 0 120x54
      - series: lsprofd_build_info{job="any", instance="upgraded", version="1"}
        values: 1x56
      - series: process_start_time_seconds{job="other", instance="looping"}
        values: 0+60x56
    alert_rule_test:
      - alertname: LsprofdRestarting
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job: any, instance: looping}
            exp_annotations:
              summary: lsprofd on looping has restarted 3 times in 30 minutes.
      - alertname: LsprofdRestarting
        eval_time: 40m

  - name: a lasting fault fires and then clears, and a short one never fires
    interval: 1m
    input_series:
      - series: lsprofd_healthy{instance="lasting"}
        values: 1 0x18 1x5
      - series: lsprofd_healthy{instance="short"}
        values: 1x14 0x2 1x7
      - series: lsprofd_store_writable{instance="full"}
        values: 1 0x18 1x5
      - series: lsprofd_store_writable{instance="short"}
        values: 1x7 0x10 1x6
      - series: lsprofd_last_reload_successful{instance="mistyped"}
        values: 1 0x18 1x5
      - series: lsprofd_last_reload_successful{instance="short"}
        values: 1x7 0x10 1x6
    alert_rule_test:
      - alertname: LsprofdBroken
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: warning, instance: lasting}
            exp_annotations:
              summary: lsprofd on lasting keeps no profiles. Run lsprofd status there.
      - alertname: LsprofdCannotWriteHistory
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: warning, instance: full}
            exp_annotations:
              summary: The disk of full takes no windows.
      - alertname: LsprofdReloadRefused
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: warning, instance: mistyped}
            exp_annotations:
              summary: lsprofd on mistyped runs with an old configuration, and may not start again.
      - {alertname: LsprofdBroken, eval_time: 21m}
      - {alertname: LsprofdCannotWriteHistory, eval_time: 21m}
      - {alertname: LsprofdReloadRefused, eval_time: 21m}

  - name: a slow backend and an outage with long windows fire, and a daemon that keeps up does not
    interval: 1m
    input_series:
      - series: lsprofd_push_windows_waiting{instance="slow"}
        values: 0+3x20 0x5
      - series: lsprofd_push_last_success_timestamp_seconds{instance="slow"}
        values: 0+60x26
      - series: lsprofd_push_windows_waiting{instance="long-windows"}
        values: 0x4 1x4 2x4 3x4 4 0x5
      - series: lsprofd_push_last_success_timestamp_seconds{instance="long-windows"}
        values: 0x20 1260x5
      - series: lsprofd_push_windows_waiting{instance="busy"}
        values: 1x26
      - series: lsprofd_push_last_success_timestamp_seconds{instance="busy"}
        values: 0+60x26
      - series: lsprofd_push_windows_waiting{instance="without-url"}
        values: 0x26
      - series: lsprofd_push_last_success_timestamp_seconds{instance="without-url"}
        values: 0x26
    alert_rule_test:
      - {alertname: LsprofdPushIsBehind, eval_time: 15m}
      - alertname: LsprofdPushIsBehind
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: slow}
            exp_annotations:
              summary: 60 windows of slow wait for the backend. lsprofd status says why.
          - exp_labels: {severity: warning, instance: long-windows}
            exp_annotations:
              summary: 4 windows of long-windows wait for the backend. lsprofd status says why.
      - {alertname: LsprofdPushIsBehind, eval_time: 22m}

  - name: partial successes are losses, and no backlog until they stop or too many windows wait
    interval: 1m
    input_series:
      - series: lsprofd_push_windows_waiting{instance="picky"}
        values: 1x40 50x10
      - series: lsprofd_push_last_success_timestamp_seconds{instance="picky"}
        values: 0x50
      - series: lsprofd_push_requests_total{instance="picky", outcome="partial"}
        values: 0+4x50
      - series: lsprofd_push_windows_lost_total{instance="picky", reason="refused"}
        values: 0+4x50
      - series: lsprofd_push_windows_waiting{instance="gone"}
        values: 1x40 0x10
      - series: lsprofd_push_last_success_timestamp_seconds{instance="gone"}
        values: 0x50
      - series: lsprofd_push_requests_total{instance="gone", outcome="partial"}
        values: 0+4x20 80x29
      - series: lsprofd_push_requests_total{instance="gone", outcome="failed"}
        values: 0x20 1+1x29
    alert_rule_test:
      - {alertname: LsprofdPushIsBehind, eval_time: 30m}
      - alertname: LsprofdPushLostWindows
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, instance: picky, reason: refused}
            exp_annotations:
              summary: "lsprofd on picky has given up windows: refused."
      - alertname: LsprofdPushIsBehind
        eval_time: 38m
        exp_alerts:
          - exp_labels: {severity: warning, instance: gone}
            exp_annotations:
              summary: 1 windows of gone wait for the backend. lsprofd status says why.
      - alertname: LsprofdPushIsBehind
        eval_time: 48m
        exp_alerts:
          - exp_labels: {severity: warning, instance: picky}
            exp_annotations:
              summary: 50 windows of picky wait for the backend. lsprofd status says why.

  - name: a loss fires for an hour, also when it came before the first scrape
    interval: 1m
    input_series:
      - series: lsprofd_push_windows_lost_total{instance="old", reason="refused"}
        values: 0x4 2x70
      - series: lsprofd_push_windows_lost_total{instance="old", reason="expired"}
        values: 7x75
      - series: process_start_time_seconds{instance="old"}
        values: -86400x75
      - series: lsprofd_push_windows_lost_total{instance="new", reason="expired"}
        values: 9x75
      - series: lsprofd_push_windows_lost_total{instance="new", reason="refused"}
        values: 0x75
      - series: process_start_time_seconds{instance="new"}
        values: 0x75
    alert_rule_test:
      - alertname: LsprofdPushLostWindows
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, instance: old, reason: refused}
            exp_annotations:
              summary: "lsprofd on old has given up windows: refused."
          - exp_labels: {severity: warning, instance: new, reason: expired}
            exp_annotations:
              summary: "lsprofd on new has given up windows: expired."
      - {alertname: LsprofdPushLostWindows, eval_time: 70m}
