groups:
  - name: wayfix
    rules:
      # While the exporter cannot hear the broker, it knows nothing of the devices, so their alerts rest.
      - record: wayfix:heard_online
        expr: wayfix_online == 1 and on (instance) wayfix_broker_connected == 1

      - alert: WayfixExporterDown
        expr: up{job="wayfix"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The exporter at {{ $labels.instance }} does not answer.
          description: Start `wayfix metrics`. Until then, no device is watched.

      - alert: WayfixBrokerUnreachable
        expr: wayfix_broker_connected == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The exporter at {{ $labels.instance }} cannot reach the broker.
          description: Its log names the cause. Subscribers may be getting no positions either.

      - alert: WayfixOffline
        expr: wayfix_online == 0 and on (instance) wayfix_broker_connected == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.site }}/{{ $labels.device }} is offline."
          description: Check its power, its network and its service. If it is retired, clear its status.

      - alert: WayfixNoFixes
        expr: wayfix_fix_age_seconds > 30 and wayfix:heard_online
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.site }}/{{ $labels.device }} seems online, but sends no fixes."
          description: Run `wayfix doctor` on it, and check the broker's access rules.

      - alert: WayfixNotTracking
        expr: |
          sum without (state) (rate(wayfix_fixes_total{state="tracking"}[2m]))
            / sum without (state) (rate(wayfix_fixes_total[2m])) < 0.5
          and wayfix:heard_online
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.site }}/{{ $labels.device }} tracks less than half of the time."
          description: Run `wayfix why` on it.

      - alert: WayfixRadiusGrown
        expr: |
          quantile_over_time(0.5, wayfix_radius95_meters[15m])
            > 3 * quantile_over_time(0.5, wayfix_radius95_meters[1d] offset 15m)
          and quantile_over_time(0.5, wayfix_radius95_meters[15m]) > 0.5
          and wayfix:heard_online
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.site }}/{{ $labels.device }} has three times its usual radius."
          description: See whether a sense is silent or set aside, or the site has changed.

      - alert: WayfixSensorFailing
        expr: |
          max without (state) (wayfix_sensor_state{state!~"ok|starting"})
          and ignoring (sensor) wayfix:heard_online
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.site }}/{{ $labels.device }}: the sensor {{ $labels.sensor }} is failing."
          description: Its status message, or `wayfix doctor`, names the cause and the cure.

      - alert: WayfixSenseUnused
        expr: |
          max without (status) (wayfix_sense_status{status=~"set aside|alien"})
          and ignoring (sense) wayfix:heard_online
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.site }}/{{ $labels.device }} does not believe its {{ $labels.sense }} readings."
          description: See whether the sensor has been moved or covered, or its transmitters have.

      - alert: WayfixFixesLate
        expr: |
          histogram_quantile(0.95, rate(wayfix_fix_delay_seconds_bucket[5m])) > 0.25
          and wayfix:heard_online
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.site }}/{{ $labels.device }}: fixes arrive over 0.25 s from their own time."
          description: Check its load and its network, and that its clock agrees with the exporter's.

      - alert: WayfixDrift
        expr: |
          max without (advice, sense) (wayfix_drift_advice{advice!="none"})
          and wayfix:heard_online
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.site }}/{{ $labels.device }} finds the site changed since the survey."
          description: Its status message says whether to run `wayfix adapt` or to survey again.

      - alert: WayfixRolledBack
        expr: wayfix_update_info{state="rolled back"} and ignoring (bundle, state) wayfix:heard_online
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.site }}/{{ $labels.device }} rolled the bundle {{ $labels.bundle }} back."
          description: Its status message gives the reason. Push that bundle no further.

      - alert: WayfixFramesDiffer
        expr: count by (site) (count by (site, frame) (wayfix_bundle_info)) > 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The devices of {{ $labels.site }} use different frames.
          description: Their positions cannot be compared. Push one bundle to all of them.
