# The volume groups of a LocalStorageClass, ReplicatedStoragePool or ReplicatedStorageClass.
package deckhouse.groups

spec := input.object.spec

# Each kind keeps `type` and `lvmVolumeGroups` in another place.
storage := spec.lvm if input.object.kind == "LocalStorageClass"

storage := spec if input.object.kind == "ReplicatedStoragePool"

storage := spec.storage if input.object.kind == "ReplicatedStorageClass"

storage := cluster.get("storage.deckhouse.io/ReplicatedStoragePool", "", spec.storagePool).spec if not spec.storage

lacks := {"Thick": "thick", "LVM": "thick", "Thin": "thin", "LVMThin": "thin"}[storage.type] if {
	count(object.get(storage, "lvmVolumeGroups", [])) == 0
}

# Pairs of an LVMVolumeGroup and the entry that names or selects it.
listed contains [group, entry] if {
	some entry in storage.lvmVolumeGroups
	group := cluster.get("storage.deckhouse.io/LVMVolumeGroup", "", entry.name)
}

listed contains [group, entry] if {
	some entry in storage.lvmVolumeGroups
	selector := entry.labelSelector
	some group in cluster.list("storage.deckhouse.io/LVMVolumeGroup", "")
	selects(selector, object.get(group.metadata, "labels", {}))
}

missing contains sprintf("there is no LVMVolumeGroup %s", [name]) if {
	some name in ({entry.name | some entry in storage.lvmVolumeGroups} - {group.metadata.name | some [group, _] in listed})
}

missing contains sprintf("no LVMVolumeGroup matches %s", [json.marshal(entry.labelSelector)]) if {
	some entry in ({entry | some entry in storage.lvmVolumeGroups} - {entry | some [_, entry] in listed})
}

missing contains sprintf("there is no ReplicatedStoragePool %s", [spec.storagePool]) if {
	spec.storagePool != ""
	not storage
}

missing_thin_pools contains sprintf("LVMVolumeGroup %s has no thin pool %s", [group.metadata.name, name]) if {
	some [group, entry] in listed
	name := thin_pool(entry)
	name != ""
	not name in {pool.name | some part in ["spec", "status"]; some pool in group[part].thinPools}
}

shared_nodes contains sprintf("node %s has more than one of the volume groups: %s", [node, concat(", ", names)]) if {
	some node in {group.spec.local.nodeName | some [group, _] in listed}
	names := sort([group.metadata.name | some [group, _] in listed; group.spec.local.nodeName == node])
	count(names) > 1
}

not_ready contains sprintf("LVMVolumeGroup %s is not Ready", [group.metadata.name]) if {
	some [group, _] in listed
	object.get(group, ["status", "phase"], "") != "Ready"
}

# Empty for a thick entry. Local classes and replicated ones spell it differently.
thin_pool(entry) := object.get(entry, "thinPoolName", object.get(entry, ["thin", "poolName"], ""))

selects(selector, labels) if {
	every key, value in object.get(selector, "matchLabels", {}) { labels[key] == value }
	every requirement in object.get(selector, "matchExpressions", []) {
		meets(requirement, object.get(labels, requirement.key, null))
	}
}

meets(requirement, value) if {
	requirement.operator == "In"
	value in requirement.values
}

meets(requirement, value) if {
	requirement.operator == "NotIn"
	not value in requirement.values
}

meets(requirement, value) if {
	requirement.operator == "Exists"
	value != null
}

meets(requirement, null) if requirement.operator == "DoesNotExist"
