# For `promtool test rules`. Each case lists all the alerts that fire.
rule_files: [../../../deploy/helm/usher/files/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: all is well, with one replica restarting
    interval: 1m
    input_series:
      - {series: 'usher_ready{pod="a"}', values: 1x70}
      - {series: 'usher_ready{pod="b"}', values: 0x70}
      - {series: 'usher_revision_info{pod="a", revision="1"}', values: 1x70}
      - {series: 'usher_revision_info{pod="b", revision="1"}', values: 1x70}
      - {series: 'usher_request_failures_total{reason="malformed"}', values: 0+1x70}
      - {series: 'usher_request_failures_total{reason="overloaded"}', values: 5x70}
      - {series: 'usher_review_duration_seconds_bucket{le="0.01"}', values: 0+100x70}
      - {series: 'usher_review_duration_seconds_bucket{le="+Inf"}', values: 0+100x70}
      - {series: 'usher_policy_errors_total{policy="new", mode="shadow"}', values: 0+1x70}
      - {series: usher_source_failing, values: 0x70}
      - {series: 'usher_registration_state{state="failing"}', values: 0x70}
      - {series: 'usher_registration_state{state="paused"}', values: 0x70}
      - {series: 'usher_cache_age_seconds{kind="Node"}', values: 0x70}
      - {series: usher_certificate_failing, values: 0x70}
      - {series: usher_certificate_expiry_timestamp_seconds, values: 2592000x70}
      - series: 'apiserver_admission_webhook_rejection_count{name="fail.usher.dev", error_type="no_error"}'
        values: 0+1x70
      - series: 'apiserver_admission_webhook_rejection_count{name="example.com", error_type="calling_webhook_error"}'
        values: 0+1x70
    promql_expr_test:
      - {expr: ALERTS, eval_time: 70m, exp_samples: []}

  - name: the replicas are gone
    interval: 1m
    input_series:
      - {series: usher_ready, values: 1 1 stale}
      - series: 'apiserver_admission_webhook_rejection_count{name="fail.usher.dev", error_type="calling_webhook_error"}'
        values: 0+1x20
    promql_expr_test:
      - expr: &firing sum by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="UsherDown"}', value: 1}
          - {labels: '{alertname="UsherCallsFailing"}', value: 1}

  - name: one replica of two has every other fault
    interval: 1m
    input_series:
      - {series: usher_ready, values: 1x70}
      - {series: 'usher_revision_info{pod="a", revision="1"}', values: 1x70}
      - {series: 'usher_revision_info{pod="b", revision="2"}', values: 1x70}
      - {series: 'usher_request_failures_total{reason="overloaded"}', values: 0+1x70}
      - {series: 'usher_review_duration_seconds_bucket{le="1"}', values: 0+90x70}
      - {series: 'usher_review_duration_seconds_bucket{le="+Inf"}', values: 0+100x70}
      - {series: 'usher_policy_errors_total{policy="pool", mode="enforce"}', values: 0+1x70}
      - {series: 'usher_source_failing{pod="a"}', values: 0x70}
      - {series: 'usher_source_failing{pod="b"}', values: 1x70}
      - {series: 'usher_registration_state{state="failing"}', values: 1x70}
      - {series: 'usher_registration_state{state="paused"}', values: 1x70}
      - {series: 'usher_cache_age_seconds{kind="Node"}', values: 0+60x70}
      - {series: usher_certificate_failing, values: 1x70}
      - {series: usher_split_longest_wait_seconds, values: 0+60x70}
      - {series: usher_standby_armed, values: 0x70}
      - {series: usher_audit_failing, values: 1x70}
      - {series: 'usher_audit_findings{policy="pool", type="missing-change", mode="enforce"}', values: 3x70}
      - {series: 'usher_audit_findings{policy="clean", type="violation", mode="enforce"}', values: 0x70}
      - {series: 'usher_audit_findings{policy="trial", type="violation", mode="warn"}', values: 3x70}
      - {series: 'usher_split_pods_total{result="refused"}', values: 0+1x70}
      - {series: 'usher_certificate_expiry_timestamp_seconds{pod="a"}', values: 2592000x70}
      - {series: 'usher_certificate_expiry_timestamp_seconds{pod="b"}', values: 86400x70}
    promql_expr_test:
      - expr: *firing
        eval_time: 70m
        exp_samples:
          - {labels: '{alertname="UsherRevisionsDiffer"}', value: 1}
          - {labels: '{alertname="UsherRequestsFailing"}', value: 1}
          - {labels: '{alertname="UsherSlow"}', value: 1}
          - {labels: '{alertname="UsherPolicyErrors"}', value: 1}
          - {labels: '{alertname="UsherSourceFailing"}', value: 1}
          - {labels: '{alertname="UsherRegistrationFailing"}', value: 1}
          - {labels: '{alertname="UsherPaused"}', value: 1}
          - {labels: '{alertname="UsherCacheStale"}', value: 1}
          - {labels: '{alertname="UsherCertificateFailing"}', value: 1}
          - {labels: '{alertname="UsherCertificateExpiring"}', value: 1}
          - {labels: '{alertname="UsherPodsWaiting"}', value: 1}
          - {labels: '{alertname="UsherPartsRefused"}', value: 1}
          - {labels: '{alertname="UsherStandbyNotArmed"}', value: 1}
          - {labels: '{alertname="UsherAuditFindings"}', value: 1}
          - {labels: '{alertname="UsherAuditFailing"}', value: 1}
