apiVersion: usher.dev/v1
kind: Policy
metadata: {name: namespace-defaults}
spec:
  match:
    kinds: [Pod]
    namespaces: [namespace-defaults-example]
  paramsSchema:
    type: object
    required: [defaultTolerations, tolerationsWhitelist, nodeSelector, allowedNodeSelectors]
    properties:
      defaultTolerations: {type: array, items: {$ref: core.v1.Toleration}}
      tolerationsWhitelist: {type: array, items: {$ref: core.v1.Toleration}}
      nodeSelector: {type: object, additionalProperties: {type: string}}
      allowedNodeSelectors:
        type: object
        additionalProperties: {type: object, additionalProperties: {type: array, items: {type: string}}}
  narrowDaemonSets: true
  mutate:
    - tolerations: {$rego: 'data.namespace_defaults.tolerations("defaultTolerations")'}
      message: the namespace's defaultTolerations annotation must be a JSON list of tolerations
    - nodeSelector: {$rego: data.namespace_defaults.node_selector}
      onConflict: deny
      message: the pod's node selector must agree with the namespace's node-selector annotation (key=value,key=value)
  validate:
    - require: data.namespace_defaults.tolerations("tolerationsWhitelist")
      message: the namespace's tolerationsWhitelist annotation must be a JSON list of tolerations
    - when: count(data.namespace_defaults.tolerations("tolerationsWhitelist")) > 0
      allowedTolerations: {$rego: 'data.namespace_defaults.tolerations("tolerationsWhitelist")'}
    - when: input.params.allowedNodeSelectors[input.request.namespace]
      allowedNodeSelector: {$rego: "input.params.allowedNodeSelectors[input.request.namespace]"}
