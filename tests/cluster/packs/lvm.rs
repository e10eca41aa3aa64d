use serde_json::json;

use super::{merged, storage_class, store};
use crate::harness::Cluster;

pub fn classes(cluster: &Cluster) {
    let cases = [
        ("local.csi.openebs.io", json!({}), json!({"volgroup": "vg0"})),
        ("local.csi.openebs.io", json!({"VGPattern": "^data"}), json!({"VGPattern": "^data"})),
        ("topolvm.io", json!({}), json!({"topolvm.io/device-class": "ssd"})),
        ("topolvm.cybozu.com", json!({}), json!({"topolvm.cybozu.com/device-class": "ssd"})),
        ("linstor.csi.linbit.com", json!({}), json!({"linstor.csi.linbit.com/storagePool": "lvm-thin"})),
        ("linstor.csi.linbit.com", json!({"storagepool": "mine"}), json!({"storagepool": "mine"})),
    ];
    for (number, (provisioner, given, expected)) in cases.into_iter().enumerate() {
        let own = json!({"metadata": {"labels": {"usher.dev/lvm-profile": "default"}}, "parameters": given});
        let class = merged(&storage_class(&format!("lvm-{number}"), provisioner), own);
        assert_eq!(store(cluster, &class)["parameters"], expected, "{class}");
        cluster.kubectl(&["replace", "-f", "-"]).stdin(class.to_string()).ok();
    }
}
