apiVersion: usher.dev/v1
kind: Policy
metadata: {name: resilience-spread}
spec:
  params:
    # How each provider marks its nodes.
    providers:
      karpenter:
        onDemand: {nodeSelector: {karpenter.sh/capacity-type: on-demand}}
        spot: {nodeSelector: {karpenter.sh/capacity-type: spot}}
      eks:
        onDemand: {nodeSelector: {eks.amazonaws.com/capacityType: ON_DEMAND}}
        spot: {nodeSelector: {eks.amazonaws.com/capacityType: SPOT}}
      gke:
        onDemand:
          nodeAffinity: {required: [{key: cloud.google.com/gke-spot, operator: NotIn, values: ["true"]}]}
        spot:
          nodeSelector: {cloud.google.com/gke-spot: "true"}
          tolerations: [{key: cloud.google.com/gke-spot, value: "true", effect: NoSchedule}]
      aks:
        onDemand:
          nodeAffinity: {required: [{key: kubernetes.azure.com/scalesetpriority, operator: NotIn, values: [spot]}]}
        spot:
          nodeSelector: {kubernetes.azure.com/scalesetpriority: spot}
          tolerations: [{key: kubernetes.azure.com/scalesetpriority, value: spot, effect: NoSchedule}]
  paramsSchema:
    type: object
    required: [spreadOver, provider, onDemandShare, onDemandAtLeast]
    properties:
      spreadOver: {type: array, minItems: 1, items: {type: string}}
      provider: {type: string, enum: [karpenter, eks, gke, aks]}
      onDemandShare: {type: integer, minimum: 0, maximum: 100}
      onDemandAtLeast: {type: integer, minimum: 0}
      providers:
        type: object
        additionalProperties:
          type: object
          properties:
            onDemand: &nodes
              type: object
              properties:
                tolerations: {type: array, items: {$ref: core.v1.Toleration}}
                nodeSelector: {type: object, additionalProperties: {type: string}}
                nodeAffinity:
                  type: object
                  properties:
                    required: {type: array, items: {$ref: core.v1.NodeSelectorRequirement}}
            spot: *nodes
  # A pod that misses its spread still runs.
  failurePolicy: Ignore
  onError: allow
  # It is a default, so another policy's constraint for the same key wins.
  priority: -100
  match:
    kinds: [Pod]
    operations: [CREATE]
    objectSelector: {matchExpressions: [{key: usher.dev/spread, operator: NotIn, values: [disabled]}]}
  mutate:
    - spread: {over: {$rego: input.params.spreadOver}}
---
apiVersion: usher.dev/v1
kind: Policy
metadata: {name: resilience-spot-namespace}
spec:
  paramsFrom: resilience-spread
  match:
    kinds: [Pod]
    operations: [CREATE]
    namespaceSelector: {matchLabels: {usher.dev/spot: enabled}}
    objectSelector: {matchExpressions: [{key: usher.dev/spot, operator: DoesNotExist}]}
    owners: [{kind: ReplicaSet}, {kind: StatefulSet}, {kind: Job}]
  mutate:
    - split: {$rego: data.resilience.parts}
      message: the settings need a `provider` that stands under `providers`, and an `onDemandShare` from 0 to 100
---
apiVersion: usher.dev/v1
kind: Policy
metadata: {name: resilience-spot-workload}
spec:
  paramsFrom: resilience-spread
  match:
    kinds: [Pod]
    operations: [CREATE]
    objectSelector: {matchLabels: {usher.dev/spot: enabled}}
  mutate:
    - split: {$rego: data.resilience.parts}
      message: the settings need a `provider` that stands under `providers`, and an `onDemandShare` from 0 to 100
