package namespace_defaults

# An annotation that cannot be read leaves its value undefined, which refuses the pod, as the plugins do.
# An empty one means "none", and hides the cluster-wide setting.

annotations[name] := text if {
	some key, text in input.namespace.metadata.annotations
	["scheduler.alpha.kubernetes.io", name] = split(key, "/")
}

tolerations(name) := input.params[name] if not annotations[name]

tolerations(name) := [] if annotations[name] == ""

tolerations(name) := list if {
	json.is_valid(annotations[name])
	list := json.unmarshal(annotations[name])
	is_array(list)
}

node_selector := input.params.nodeSelector if not annotations["node-selector"]

node_selector := {} if annotations["node-selector"] == ""

node_selector := {key: last_value(pairs, key) | some [key, _] in pairs} if {
	pairs := [[trim_space(part) | some part in split(pair, "=")] | some pair in split(annotations["node-selector"], ",")]
	{count(pair) | some pair in pairs} == {2}
}

last_value(pairs, key) := array.reverse([pair[1] | some pair in pairs; pair[0] == key])[0]
