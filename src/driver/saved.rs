//! The last good revision, kept for the next start.
//!
//! An archive is gzipped JSON: `{"format": 1, "revision": "…", "files": [{"path": "…", "text": "…"}]}`, and the
//! `environment` that it was served in, if any. Every later release must read it.
//! Fields may be added; any other change needs a new `format`.

use std::borrow::Cow;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::path::PathBuf;

use anyhow::{Context, ensure};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};

use crate::cluster::{Api, read_last_good};
use crate::diagnostic::SourceFile;
use crate::source::Snapshot;

const FORMAT: u32 = 1;
const FILE_NAME: &str = "last-good.json.gz";
/// Above the largest source, with room for JSON's escapes.
const MAX_UNPACKED_BYTES: u64 = 256 << 20;

#[derive(Serialize, Deserialize)]
struct Archive<'a> {
    format: u32,
    #[serde(default)]
    revision: Cow<'a, str>,
    #[serde(default)]
    files: Vec<File<'a>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    environment: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct File<'a> {
    path: Cow<'a, str>,
    text: Cow<'a, str>,
}

pub fn pack(snapshot: &Snapshot) -> io::Result<Vec<u8>> {
    let files = snapshot.files.iter().map(|file| File { path: (*file.path).into(), text: file.text.as_str().into() });
    let archive = Archive {
        format: FORMAT,
        revision: snapshot.revision.as_str().into(),
        files: files.collect(),
        environment: snapshot.environment.clone(),
    };
    let mut out = BufWriter::new(GzEncoder::new(Vec::new(), Compression::default()));
    serde_json::to_writer(&mut out, &archive)?;
    out.into_inner()?.finish()
}

pub fn unpack(bytes: &[u8]) -> anyhow::Result<Snapshot> {
    let text = BufReader::new(GzDecoder::new(bytes).take(MAX_UNPACKED_BYTES));
    let archive: Archive = serde_json::from_reader(text).context("it is damaged")?;
    ensure!(archive.format == FORMAT, "it has format {}, which needs a newer usher", archive.format);
    let files = archive.files.into_iter().map(|file| SourceFile::new(&file.path, file.text.into_owned()));
    Ok(Snapshot { revision: archive.revision.into_owned(), files: files.collect(), environment: archive.environment })
}

pub struct SavedRevisionStores {
    pub folder: Option<PathBuf>,
    /// With usher's namespace. Only read here: writing to the cluster is up to the replica that registers.
    pub config_map: Option<(Api, String)>,
}

impl SavedRevisionStores {
    pub fn exist(&self) -> bool {
        self.folder.is_some() || self.config_map.is_some()
    }

    /// Prefers the ConfigMap, which is what the other replicas serve.
    pub async fn read(&self) -> anyhow::Result<Option<Snapshot>> {
        match (self.read_config_map().await.context("cannot read its ConfigMap"), self.read_file()) {
            (Ok(Some(snapshot)), _) | (_, Ok(Some(snapshot))) => Ok(Some(snapshot)),
            (Ok(None), nothing) | (nothing, _) => nothing,
        }
    }

    async fn read_config_map(&self) -> anyhow::Result<Option<Snapshot>> {
        let Some((api, namespace)) = &self.config_map else { return Ok(None) };
        read_last_good(api, namespace).await?.map(|bytes| unpack(&bytes)).transpose()
    }

    fn read_file(&self) -> anyhow::Result<Option<Snapshot>> {
        let Some(path) = self.folder.as_ref().map(|folder| folder.join(FILE_NAME)) else { return Ok(None) };
        let snapshot = match std::fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            bytes => bytes.map_err(anyhow::Error::from).and_then(|bytes| unpack(&bytes)),
        };
        snapshot.map(Some).with_context(|| format!("cannot read {}", path.display()))
    }

    /// Replaces the file whole, so that a crash leaves the old one or the new.
    pub fn write_file(&self, archive: &[u8]) -> anyhow::Result<()> {
        let Some(folder) = &self.folder else { return Ok(()) };
        let write = || {
            std::fs::create_dir_all(folder)?;
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(archive)?;
            file.as_file().sync_all()?;
            io::Result::Ok(file.persist(folder.join(FILE_NAME)).map(drop)?)
        };
        write().with_context(|| format!("cannot write to {}", folder.display()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn gzipped(text: &str) -> Vec<u8> {
        let mut out = GzEncoder::new(Vec::new(), Compression::default());
        out.write_all(text.as_bytes()).unwrap();
        out.finish().unwrap()
    }

    #[test]
    fn the_first_format_is_read_and_written_as_released() {
        let archive = gzipped(r#"{"format":1,"revision":"abc","files":[{"path":"p/a.yaml","text":"é\n"}]}"#);
        let snapshot = unpack(&archive).unwrap();
        assert_eq!(
            (&*snapshot.revision, &*snapshot.files[0].path, &*snapshot.files[0].text),
            ("abc", "p/a.yaml", "é\n")
        );
        assert_eq!(pack(&snapshot).unwrap(), archive);
    }

    #[test]
    fn a_newer_or_cut_archive_is_refused_with_the_reason() {
        let reason = |bytes: &[u8]| unpack(bytes).err().unwrap().to_string();
        let archive = gzipped(r#"{"format":2,"entries":{}}"#);
        assert_eq!(reason(&archive), "it has format 2, which needs a newer usher");
        assert_eq!(reason(&archive[..archive.len() / 2]), "it is damaged");
    }
}
