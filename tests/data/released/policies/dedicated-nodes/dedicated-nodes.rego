package dedicated_nodes

pool := name if {
	name := input.namespace.metadata.labels["usher.dev/dedicated"]
	name in input.params.pools
}

# An empty key or effect, and the operator Exists, are wildcards.
tolerated_pools contains name if {
	some name in input.params.pools
	some toleration in input.object.spec.tolerations
	object.get(toleration, "key", "") in {"", input.params.key}
	object.get(toleration, "effect", "") in {"", "NoSchedule"}
	covers_value(toleration, name)
}

covers_value(toleration, _) if toleration.operator == "Exists"

covers_value(toleration, name) if toleration.value == name

trespasses contains message if {
	some name in tolerated_pools
	name != object.get(input.namespace, ["metadata", "labels", "usher.dev/dedicated"], "")
	message := sprintf(
		"the pod tolerates %s=%s:NoSchedule, which is for namespaces labelled usher.dev/dedicated=%s",
		[input.params.key, name, name],
	)
}

# An extended resource cannot be requested without a limit.
gpu_tolerations contains {"key": resource, "operator": "Exists", "effect": "NoSchedule"} if {
	some container in containers
	some resource in input.params.gpuResources
	amount := container.resources.limits[resource]
	not amount in {0, "0"}
}

containers contains container if some container in input.object.spec.containers

containers contains container if some container in input.object.spec.initContainers
