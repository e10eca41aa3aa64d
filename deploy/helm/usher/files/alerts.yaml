# Prometheus alert rules. docs/operations.md says what to do about each.
groups:
  - name: usher
    rules:
      - alert: UsherDown
        expr: absent(usher_ready == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No usher replica is ready. Requests that a Fail policy covers are refused.
      - alert: UsherCallsFailing
        expr: sum(rate(apiserver_admission_webhook_rejection_count{name=~".*\\.usher\\.dev", error_type="calling_webhook_error"}[5m])) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: The API server refuses requests because it cannot call usher.
      - alert: UsherRequestsFailing
        expr: sum by (reason) (rate(usher_request_failures_total{reason!="malformed"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "usher cannot answer some reviews: {{ $labels.reason }}."
      - alert: UsherSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(usher_review_duration_seconds_bucket[5m]))) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One review in a hundred takes over half a second.
      - alert: UsherPolicyErrors
        expr: sum by (policy) (rate(usher_policy_errors_total{mode!="shadow"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Policy {{ $labels.policy }} cannot be evaluated for some requests.
      - alert: UsherSourceFailing
        expr: max(usher_source_failing) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The policy source does not load. The last good revision still serves.
      - alert: UsherRevisionsDiffer
        expr: count(count by (revision) (usher_revision_info)) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The replicas serve different policy revisions.
      - alert: UsherRegistrationFailing
        expr: max(usher_registration_state{state="failing"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: usher cannot keep its webhook configurations in step with the policies.
      - alert: UsherPaused
        expr: max(usher_registration_state{state="paused"}) == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: A webhook configuration is still paused, so policies and a renewed CA do not reach it.
      - alert: UsherCacheStale
        expr: max by (kind) (usher_cache_age_seconds) > 600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Policies decide on an outdated view of {{ $labels.kind }} objects.
      - alert: UsherCertificateFailing
        expr: max(usher_certificate_failing) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: usher cannot renew or reload its certificate.
      - alert: UsherCertificateExpiring
        expr: min(usher_certificate_expiry_timestamp_seconds) - time() < 7 * 86400
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: usher's certificate or its CA expires within a week.
      - alert: UsherPodsWaiting
        expr: max(usher_split_longest_wait_seconds) > 60 or max(usher_split_failing) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Pods wait behind the gate usher.dev/split, and are not scheduled.
      - alert: UsherPartsRefused
        expr: sum(increase(usher_split_pods_total{result="refused"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Pods were scheduled without their part of a split.
      - alert: UsherStandbyNotArmed
        expr: max(usher_standby_armed) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Standby is not armed, so its policies would refuse pods while usher is down.
      - alert: UsherAuditFindings
        expr: sum by (policy) (max by (policy, type) (usher_audit_findings{mode="enforce"})) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: The audit has findings for {{ or $labels.policy "a policy that is gone" }}.
      - alert: UsherAuditFailing
        expr: max(usher_audit_failing) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: usher's audit is incomplete, so its counts may be too low.
