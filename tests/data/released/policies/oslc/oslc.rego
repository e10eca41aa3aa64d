package oslc

spec := input.object.spec

# The operator's schemas have no enums.
known_values := {
	"flowKind": {"install", "upgrade", "rollback", "uninstall", "all-phases"},
	"targetState": {
		"uninitialized", "unknown", "initialized", "deployed", "uninstalled",
		"failed", "pending", "running", "error",
	},
}

unknown_values contains sprintf("%s %s is not one of: %s", [field, value, concat(", ", known)]) if {
	some field, known in known_values
	value := spec[field]
	not value in known
}

source_faults contains sprintf("source.type %s is not one of: generate, local, tar", [type]) if {
	type := spec.source.type
	not type in {"generate", "local", "tar"}
}

source_faults contains "source.type generate works only on an Oslc" if {
	spec.source.type == "generate"
	input.object.kind != "Oslc"
}

# The operator finds the generic flows by replacing the service's name in the path.
source_faults contains sprintf("a generated source's location must contain the service name %s", [service]) if {
	spec.source.type == "generate"
	[location, service] := [spec.source.location, spec.serviceName]
	not contains(location, service)
}

source_faults contains sprintf("source.location must be under %s", [input.params.chartFolder]) if {
	not is_in_chart_folder
}

is_in_chart_folder if {
	startswith(spec.source.location, input.params.chartFolder)
	not ".." in split(spec.source.location, "/")
}

# The operator's own charts write the type in lower case.
storage_block := lower(spec.storageType)

missing_storage_block := sprintf("storageType %s is not one of: Ceph, Offsite", [spec.storageType]) if {
	count({storage_block} - {"", "ceph", "offsite"}) > 0
} else := sprintf("storageType %s needs spec.%s", [spec.storageType, storage_block]) if {
	storage_block != ""
	not spec[storage_block]
}

# The flags are strings, so whatever does not clearly say no counts as a purge.
purges if count({lower(spec.purgeDB)} - {"", "false"}) > 0

may_purge if input.object.metadata.labels["usher.dev/oslc-purge-db"] == "allowed"

may_purge if input.namespace.metadata.labels["usher.dev/oslc-purge-db"] == "allowed"

backs_up if lower(spec.backupDB) == "true"
