package lvm

profile := input.params.profiles[object.get(input.object, ["metadata", "labels", "usher.dev/lvm-profile"], "default")]

provisioner := input.object.provisioner

openebs := "local.csi.openebs.io"

topolvm := {"topolvm.io", "topolvm.cybozu.com"}

linstor := "linstor.csi.linbit.com"

has_known_driver if provisioner in (topolvm | {openebs, linstor})

# OpenEBS and LINSTOR ignore the case of keys.
lower_keys := {lower(key) | some key, _ in input.object.parameters}

# TopoLVM's keys start with the provisioner's name, also under its former one.
device_class_key := concat("/", [provisioner, "device-class"])

# The profile's setting for which the class has no value of its own, in any spelling.
lacks := "volumeGroups" if {
	provisioner == openebs
	count(lower_keys & {"volgroup", "vgpattern"}) == 0
}

lacks := "deviceClass" if {
	provisioner in topolvm
	not input.object.parameters[device_class_key]
}

lacks := "storagePool" if {
	provisioner == linstor
	count(lower_keys & {"storagepool", "linstor.csi.linbit.com/storagepool"}) == 0
}
