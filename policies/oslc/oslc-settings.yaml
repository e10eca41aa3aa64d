# This file is yours to edit. `usher init --pack oslc` upgrades the others, and keeps it.
apiVersion: usher.dev/v1
kind: Settings
metadata: {name: oslc}
spec:
  policies:
    oslc-workflows:
      params:
        nodeSelector: {openstack-control-plane: enabled}
        tolerations: [{key: openstack-control-plane, operator: Exists, effect: NoSchedule}]
        # Where the charts are, in the operator's container.
        chartFolder: /opt/openstacklcm-operator/helm-charts/
