//! Where usher keeps the certificates that it makes: a folder, or a Secret that replicas share.

use std::fmt;
use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{Api, ObjectMeta, PostParams};

use super::renewal::{FILE_NAMES, Files};
use crate::cluster::TLS_SECRET;

pub enum Store {
    Folder(PathBuf),
    Secret { client: kube::Client, namespace: String },
}

impl Store {
    /// Stores what `change` makes of the stored files, and returns it. Of two that do so at once, the second
    /// works on the first one's result.
    pub async fn update(&self, change: impl Fn(&Files) -> anyhow::Result<Files>) -> anyhow::Result<Files> {
        match self {
            Self::Folder(folder) => update_folder(folder, change),
            Self::Secret { client, namespace } => update_secret(&Api::namespaced(client.clone(), namespace), change)
                .await
                .with_context(|| format!("cannot keep the certificates in {self}")),
        }
    }
}

impl fmt::Display for Store {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder(folder) => write!(formatter, "the folder {}", folder.display()),
            Self::Secret { namespace, .. } => write!(formatter, "the Secret {namespace}/{TLS_SECRET}"),
        }
    }
}

async fn update_secret(api: &Api<Secret>, change: impl Fn(&Files) -> anyhow::Result<Files>) -> anyhow::Result<Files> {
    const ATTEMPTS: usize = 5;
    for _ in 0..ATTEMPTS {
        let mut secret = api.get_opt(TLS_SECRET).await.map_err(briefly)?.unwrap_or_else(|| {
            let labels = [("app.kubernetes.io/name".to_owned(), "usher".to_owned())];
            let metadata =
                ObjectMeta { name: Some(TLS_SECRET.into()), labels: Some(labels.into()), ..Default::default() };
            Secret { metadata, ..Default::default() }
        });
        let data = secret.data.get_or_insert_default();
        let stored = Files(FILE_NAMES.into_iter().filter_map(|name| Some((name, data.remove(name)?.0))).collect());
        let files = change(&stored)?;
        if files == stored {
            return Ok(files);
        }
        data.extend(files.0.iter().map(|(name, contents)| (name.to_string(), ByteString(contents.clone()))));
        let written = match secret.metadata.resource_version {
            Some(_) => api.replace(TLS_SECRET, &PostParams::default(), &secret).await,
            None => api.create(&PostParams::default(), &secret).await,
        };
        match written {
            Ok(_) => return Ok(files),
            Err(kube::Error::Api(status)) if status.is_conflict() || status.is_already_exists() => {}
            Err(error) => return Err(briefly(error)),
        }
    }
    bail!("something else keeps changing it")
}

/// kube prints a refusal twice, the second time as a dump.
fn briefly(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) => anyhow::Error::msg(status.message),
        error => error.into(),
    }
}

pub fn update_folder(folder: &Path, change: impl Fn(&Files) -> anyhow::Result<Files>) -> anyhow::Result<Files> {
    let update = || {
        if !folder.exists() {
            fs::create_dir_all(folder)?;
            // The folder is often inside a policy repository.
            fs::write(folder.join(".gitignore"), "*\n")?;
        }
        // Not every file system has locks, and they matter only if two servers share the folder.
        let _lock = File::open(folder).and_then(|handle| handle.lock().map(|()| handle));
        let mut stored = Files::default();
        for name in FILE_NAMES {
            stored.0.extend(read_if_present(&folder.join(name))?.map(|contents| (name, contents)));
        }
        let files = change(&stored)?;
        for name in FILE_NAMES.into_iter().filter(|name| files.0.get(name) != stored.0.get(name)) {
            match files.0.get(name) {
                Some(contents) => write_whole(folder, name, contents)?,
                None => fs::remove_file(folder.join(name))?,
            }
        }
        anyhow::Ok(files)
    };
    update().with_context(|| format!("cannot keep the certificates in the folder {}", folder.display()))
}

pub fn read(path: &Path) -> anyhow::Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

pub fn read_if_present(path: &Path) -> anyhow::Result<Option<Vec<u8>>> {
    match read(path) {
        Err(error) if error.downcast_ref().is_some_and(|e: &std::io::Error| e.kind() == ErrorKind::NotFound) => {
            Ok(None)
        }
        other => other.map(Some),
    }
}

/// A temporary file is born with mode 0600, so a key is never readable by others, nor seen half written.
fn write_whole(folder: &Path, name: &str, contents: &[u8]) -> std::io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(contents)?;
    #[cfg(unix)]
    if name.ends_with(".crt") {
        file.as_file().set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o644))?;
    }
    file.as_file().sync_all()?;
    file.persist(folder.join(name))?;
    Ok(())
}
