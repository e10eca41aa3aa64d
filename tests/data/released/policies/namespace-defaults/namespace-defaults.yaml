apiVersion: usher.dev/v1
kind: Policy
metadata: {name: namespace-defaults}
spec:
  match:
    kinds: [Pod]
    # Add the namespaces whose annotations count, or "*" for all.
    namespaces: [namespace-defaults-example]
  # What the plugins read from their configuration files. The first three apply where a namespace lacks the annotation.
  params:
    defaultTolerations: []
    tolerationsWhitelist: []
    nodeSelector: {}
    # Namespace: the only labels that its pods may select, as in {team-a: {disk: [ssd, hdd]}}.
    allowedNodeSelectors: {}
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
