//! Finding the programs that tests run.

use std::env;
use std::path::PathBuf;

use super::repo;

/// Looks in `KUBEBUILDER_ASSETS`, then `PATH`, then `.tools/bin`. A missing tool fails the test.
#[track_caller]
pub fn tool_path(name: &str) -> PathBuf {
    // kubectl must be close to the API server's version, which the one on PATH need not be.
    let beside_apiserver = (name == "kubectl").then(|| tool_path("kube-apiserver").with_file_name(name));
    if let Some(kubectl) = beside_apiserver.filter(|file| file.is_file()) {
        return kubectl;
    }
    let assets = env::var_os("KUBEBUILDER_ASSETS").map(PathBuf::from);
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = assets.into_iter().chain(env::split_paths(&path)).chain([repo(".tools/bin")]);
    let Some(found) = folders.map(|folder| folder.join(name)).find(|file| file.is_file()) else {
        panic!(
            "`{name}` is not in KUBEBUILDER_ASSETS, PATH or .tools/bin: run the tests with `scripts/test`, which installs it"
        );
    };
    std::path::absolute(found).unwrap()
}
