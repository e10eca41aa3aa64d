apiVersion: v2
name: usher
description: An admission webhook and policy engine for tolerations, node placement and volume groups
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
keywords: [admission, webhook, policy, rego]
