package k6

profile_label := "usher.dev/k6-profile"

# The owner reference is the one link from a TestRun to its zone that every operator version writes.
owner := reference if {
	some reference in input.object.metadata.ownerReferences
	reference.kind == "PrivateLoadZone"
	startswith(reference.apiVersion, "k6.io/")
}

is_placed if owner

is_placed if input.object.metadata.labels[profile_label]

# A later zone of the same name is another zone. A manifest has no uid to compare.
zone := found if {
	found := cluster.get("k6.io/PrivateLoadZone", input.request.namespace, owner.name)
	count({side.uid | some side in [found.metadata, owner]}) < 2
}

profile_name := name if {
	name := input.object.metadata.labels[profile_label]
} else := zone.metadata.labels[profile_label]

default profile := {}

profile := input.params.profiles[profile_name]

default zone_spec := {}

zone_spec := zone.spec

node_selector := object.union(object.get(profile, "nodeSelector", {}), object.get(zone_spec, "nodeSelector", {}))

selector_tolerations := [{"key": key, "value": value, "effect": "NoSchedule"} |
	profile.tolerateNodeSelector == true
	some key, value in node_selector
]

tolerations := array.concat(
	object.get(zone_spec, ["podTemplate", "spec", "tolerations"], []),
	array.concat(object.get(profile, "tolerations", []), selector_tolerations),
)

unknown_profile(name) := sprintf("there is no k6 profile %s; the profiles are: %s", [name, concat(", ", known)]) if {
	known := object.keys(input.params.profiles)
	not name in known
}

# The zone's schema takes any map as a toleration, and a bad one would fail only when a test starts.
bad_tolerations contains sprintf("toleration %s: %s", [json.marshal(declared[position]), fault]) if {
	some [position, fault] in faults
}

declared := input.object.spec.podTemplate.spec.tolerations

filled := [object.union({"key": "", "operator": "", "value": "", "effect": ""}, toleration) | some toleration in declared]

faults contains [position, sprintf("there is no field %s", [field])] if {
	some position, toleration in filled
	some field in (object.keys(toleration) - {"key", "operator", "value", "effect", "tolerationSeconds"})
}

faults contains [position, sprintf("%s must be a string", [field])] if {
	some position, toleration in filled
	some field in ["key", "value"]
	not is_string(toleration[field])
}

faults contains [position, "operator must be Equal or Exists"] if {
	some position, toleration in filled
	not toleration.operator in {"", "Equal", "Exists"}
}

faults contains [position, "effect must be NoSchedule, PreferNoSchedule or NoExecute"] if {
	some position, toleration in filled
	not toleration.effect in {"", "NoSchedule", "PreferNoSchedule", "NoExecute"}
}

faults contains [position, "an empty key needs operator Exists"] if {
	some position, toleration in filled
	toleration.key == ""
	toleration.operator != "Exists"
}

faults contains [position, "operator Exists takes no value"] if {
	some position, toleration in filled
	toleration.operator == "Exists"
	toleration.value != ""
}

faults contains [position, "tolerationSeconds needs effect NoExecute"] if {
	some position, toleration in filled
	is_number(toleration.tolerationSeconds)
	toleration.effect != "NoExecute"
}
