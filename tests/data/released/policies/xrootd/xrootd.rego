package xrootd

nodes_of_pod := input.params.clusters[concat("/", [input.request.namespace, input.object.metadata.labels.instance])]

nodes_of_cluster := input.params.clusters[concat("/", [input.request.namespace, input.object.metadata.name])]

# Kubernetes before 1.28 sets no index label.
ordinal := to_number(index) if {
	index := input.object.metadata.labels["apps.kubernetes.io/pod-index"]
} else := to_number(suffix) if {
	some suffix in regex.find_n(`[0-9]+$`, input.object.metadata.name, 1)
}

spec := input.object.spec

has_capacity if {
	capacity := spec.worker.storage.capacity
	regex.match(`^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[mkMGTPE]|[eE][+-]?[0-9]+)?$`, capacity)
	regex.match(`^[+0.]*[1-9]`, capacity)
}

version := cluster.get("catalog.xrootd.org/XrootdVersion", input.request.namespace, spec.version)

missing_version := sprintf("there is no XrootdVersion %s in namespace %s", [spec.version, input.request.namespace]) if {
	not version
}

# The schema fills in the same default.
class_name := object.get(spec, ["worker", "storage", "class"], "standard")

class := cluster.get("StorageClass", "", class_name)

missing_class := sprintf("there is no StorageClass %s; set spec.worker.storage.class", [class_name]) if not class

too_many_workers := sprintf("%d workers, but only %d storage nodes are listed", [workers, nodes]) if {
	workers := spec.worker.replicas
	nodes := count(nodes_of_cluster)
	workers > nodes
}
