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
