# For `promtool test rules`. The device "well" must raise nothing, and each other one its own alert alone.
rule_files: [../../deploy/prometheus/wayfix.rules.yml]
evaluation_interval: 1m

tests:
  - name: each fault
    interval: 1m
    input_series:
      - {series: 'up{job="wayfix"}', values: 1x90}
      - {series: 'wayfix_broker_connected', values: 1x90}
      - {series: 'wayfix_online{device="well"}', values: 1x90}
      - {series: 'wayfix_online{device="mute"}', values: 1x90}
      - {series: 'wayfix_online{device="lost"}', values: 1x90}
      - {series: 'wayfix_online{device="vague"}', values: 1x90}
      - {series: 'wayfix_online{device="deaf"}', values: 1x90}
      - {series: 'wayfix_online{device="blind"}', values: 1x90}
      - {series: 'wayfix_online{device="late"}', values: 1x90}
      - {series: 'wayfix_online{device="drifted"}', values: 1x90}
      - {series: 'wayfix_online{device="rolled"}', values: 1x90}
      - {series: 'wayfix_online{device="off"}', values: 0x90}
      - {series: 'wayfix_fix_age_seconds{device="well"}', values: 0x90}
      - {series: 'wayfix_fix_age_seconds{device="off"}', values: 0+60x90}
      - {series: 'wayfix_fix_age_seconds{device="mute"}', values: 0+60x90}
      - {series: 'wayfix_fixes_total{device="well", state="tracking"}', values: 0+590x90}
      - {series: 'wayfix_fixes_total{device="well", state="searching"}', values: 0+10x90}
      - {series: 'wayfix_fixes_total{device="lost", state="tracking"}', values: 0+200x90}
      - {series: 'wayfix_fixes_total{device="lost", state="searching"}', values: 0+400x90}
      - {series: 'wayfix_radius95_meters{device="well"}', values: 0.05x55 0.3x35}
      - {series: 'wayfix_radius95_meters{device="vague"}', values: 0.3x55 2x35}
      - {series: 'wayfix_sensor_state{device="well", sensor="imu", state="ok"}', values: 1x90}
      - {series: 'wayfix_sensor_state{device="deaf", sensor="imu", state="silent"}', values: 1x88 stale}
      - {series: 'wayfix_sensor_state{device="deaf", sensor="imu", state="failed"}', values: _x89 1 1}
      - {series: 'wayfix_sense_status{device="well", sense="csi", status="used"}', values: 1x90}
      - {series: 'wayfix_sense_status{device="blind", sense="csi", status="set aside"}', values: 1x90}
      - {series: 'wayfix_fix_delay_seconds_bucket{device="well", le="0.1"}', values: 0+590x90}
      - {series: 'wayfix_fix_delay_seconds_bucket{device="well", le="1.0"}', values: 0+600x90}
      - {series: 'wayfix_fix_delay_seconds_bucket{device="well", le="+Inf"}', values: 0+600x90}
      - {series: 'wayfix_fix_delay_seconds_bucket{device="late", le="0.1"}', values: 0+300x90}
      - {series: 'wayfix_fix_delay_seconds_bucket{device="late", le="1.0"}', values: 0+600x90}
      - {series: 'wayfix_fix_delay_seconds_bucket{device="late", le="+Inf"}', values: 0+600x90}
      - {series: 'wayfix_drift_advice{device="well", advice="none"}', values: 1x90}
      - {series: 'wayfix_drift_advice{device="drifted", advice="adapt"}', values: 1x90}
      - {series: 'wayfix_update_info{device="well", state="good"}', values: 1x90}
      - {series: 'wayfix_update_info{device="rolled", state="rolled back"}', values: 1x90}
      - {series: 'wayfix_bundle_info{site="hall", device="a", frame="f1"}', values: 1x90}
      - {series: 'wayfix_bundle_info{site="hall", device="b", frame="f2"}', values: 1x90}
      - {series: 'wayfix_bundle_info{site="lab", device="a", frame="f1"}', values: 1x90}
      - {series: 'wayfix_bundle_info{site="lab", device="b", frame="f1"}', values: 1x90}
    promql_expr_test:
      - expr: count by (alertname, site, device) (ALERTS{alertstate="firing"})
        eval_time: 90m
        exp_samples:
          - {labels: '{alertname="WayfixOffline", device="off"}', value: 1}
          - {labels: '{alertname="WayfixNoFixes", device="mute"}', value: 1}
          - {labels: '{alertname="WayfixNotTracking", device="lost"}', value: 1}
          - {labels: '{alertname="WayfixRadiusGrown", device="vague"}', value: 1}
          - {labels: '{alertname="WayfixSensorFailing", device="deaf"}', value: 1}
          - {labels: '{alertname="WayfixSenseUnused", device="blind"}', value: 1}
          - {labels: '{alertname="WayfixFixesLate", device="late"}', value: 1}
          - {labels: '{alertname="WayfixDrift", device="drifted"}', value: 1}
          - {labels: '{alertname="WayfixRolledBack", device="rolled"}', value: 1}
          - {labels: '{alertname="WayfixFramesDiffer", site="hall"}', value: 1}

  - name: an outage is one alert, not one for each device
    interval: 1m
    input_series:
      - {series: 'up{job="wayfix", instance="a"}', values: 0x90}
      - {series: 'wayfix_broker_connected{instance="b"}', values: 0x90}
      - {series: 'wayfix_online{instance="b", device="mute"}', values: 1x90}
      - {series: 'wayfix_online{instance="b", device="off"}', values: 0x90}
      - {series: 'wayfix_fix_age_seconds{instance="b", device="mute"}', values: 0+60x90}
    promql_expr_test:
      - expr: count by (alertname, site, device) (ALERTS{alertstate="firing"})
        eval_time: 90m
        exp_samples:
          - {labels: '{alertname="WayfixExporterDown"}', value: 1}
          - {labels: '{alertname="WayfixBrokerUnreachable"}', value: 1}
