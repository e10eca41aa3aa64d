# The nodes whose volume groups have room for a pod's unbound claims.
package deckhouse.room

# Two volumes may name one claim, so claims are keyed by their own name.
unbound[["claim", name]] := claim.spec if {
	some volume in input.object.spec.volumes
	name := volume.persistentVolumeClaim.claimName
	claim := cluster.get("PersistentVolumeClaim", input.request.namespace, name)
	object.get(claim.spec, "volumeName", "") == ""

	# With this annotation its volume is being made already, and may have taken the room.
	not claim.metadata.annotations["volume.kubernetes.io/selected-node"]
}

unbound[["ephemeral", volume.name]] := volume.ephemeral.volumeClaimTemplate.spec if {
	some volume in input.object.spec.volumes
}

# Those that need room on the pod's own node.
claims := [{"bytes": bytes(spec.resources.requests.storage), "entries": entries(class)} |
	some spec in unbound
	class := class_of(spec)
]

class_of(spec) := cluster.get("StorageClass", "", spec.storageClassName)

entries(class) := yaml.unmarshal(class.parameters["local.csi.storage.deckhouse.io/lvm-volume-groups"]) if {
	class.provisioner == "local.csi.storage.deckhouse.io"
}

entries(class) := replicated_entries(replicated.spec) if {
	class.provisioner == "replicated.csi.storage.deckhouse.io"
	replicated := cluster.get("storage.deckhouse.io/ReplicatedStorageClass", "", class.metadata.name)
	replicated.spec.volumeAccess in {"Local", "EventuallyLocal"}
}

replicated_entries(spec) := groups if {
	groups := spec.storage.lvmVolumeGroups
} else := cluster.get("storage.deckhouse.io/ReplicatedStoragePool", "", spec.storagePool).spec.lvmVolumeGroups

# Where each claim could go.
places contains {"claim": position, "node": group.spec.local.nodeName, "store": [entry.name, pool], "free": free} if {
	some position, claim in claims
	some entry in claim.entries
	group := cluster.get("storage.deckhouse.io/LVMVolumeGroup", "", entry.name)
	group.status.phase == "Ready"
	pool := data.deckhouse.groups.thin_pool(entry)
	free := bytes(free_space(group.status, pool))
}

free_space(status, "") := status.vgFree

free_space(status, name) := pool.availableSpace if {
	some pool in status.thinPools
	pool.name == name
}

# Claims that would share a volume group or thin pool must fit in it together.
needed[store] := sum([claims[position].bytes | some position in positions]) if {
	some store, positions in claims_by_store
}

claims_by_store[place.store] contains place.claim if some place in places

fitting[place.node] contains place.claim if {
	some place in places
	needed[place.store] <= place.free
}

nodes contains node if {
	some node, positions in fitting
	count(positions) == count(claims)
}

bytes(quantity) := quantity if is_number(quantity)

bytes(quantity) := units.parse(quantity) if is_string(quantity)
