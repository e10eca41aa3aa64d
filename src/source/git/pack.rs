//! The objects of a downloaded pack, which stays compressed in memory.

use std::collections::HashMap;

use anyhow::{Context, ensure};
use gix::ObjectId;
use gix::hash::Kind::Sha1;
use gix::odb::pack::cache::Never;
use gix::odb::pack::data::decode::entry::ResolvedBase;
use gix::odb::pack::data::input::{BytesToEntriesIter, EntryDataMode, Mode};
use gix::odb::pack::data::{File, Offset};
use gix::zlib::Inflate;

use super::explain;
use super::tree::{MAX_OBJECT_BYTES, Objects};

/// Room for an object of the largest size, the one that it is a delta of, and the deltas.
const MAX_ALLOCATION: usize = 8 * MAX_OBJECT_BYTES as usize;
/// Bounds the work that a small pack can cause.
const MAX_UNPACKED_BYTES: usize = 1 << 30;
const MAX_OBJECTS: u32 = 500_000;
/// A delta may come before its base, and then waits for the next pass. Git chains at most this many by default.
const MAX_PASSES: usize = 50;

pub struct Pack {
    file: File<Vec<u8>>,
    /// Without the objects that are too large to decode.
    offsets: HashMap<ObjectId, Offset>,
}

impl Pack {
    /// Names each object by the hash of its content, so a commit's id vouches for all that is read below it.
    pub fn index(bytes: Vec<u8>) -> anyhow::Result<Self> {
        let mut waiting = entry_offsets(&bytes).context("the server sent a damaged or incomplete pack")?;
        let file = File::from_data(bytes, "pack".into(), Sha1).map_err(explain)?;
        let mut pack = Self { file: file.with_alloc_limit_bytes(Some(MAX_ALLOCATION)), offsets: HashMap::new() };
        let (mut content, mut inflate, mut unpacked) = (Vec::new(), Inflate::default(), 0);
        for _ in 0..MAX_PASSES {
            let known = pack.offsets.len();
            for offset in std::mem::take(&mut waiting) {
                let Ok(kind) = pack.decode(offset, &mut content, &mut inflate) else {
                    waiting.push(offset);
                    continue;
                };
                unpacked += content.len();
                ensure!(unpacked <= MAX_UNPACKED_BYTES, "the commit is larger than {} GiB", MAX_UNPACKED_BYTES >> 30);
                pack.offsets.insert(gix::objs::compute_hash(Sha1, kind, &content).map_err(explain)?, offset);
            }
            if pack.offsets.len() == known {
                break;
            }
        }
        Ok(pack)
    }

    fn decode(&self, offset: Offset, content: &mut Vec<u8>, inflate: &mut Inflate) -> gix::Result<gix::objs::Kind> {
        let find_base = |id: &gix::oid, _: &mut Vec<u8>| {
            self.offsets.get(id).map(|&base| self.file.entry(base).map(ResolvedBase::InPack)).transpose()
        };
        Ok(self.file.decode_entry(self.file.entry(offset)?, content, inflate, &find_base, &mut Never)?.kind)
    }
}

fn entry_offsets(bytes: &[u8]) -> anyhow::Result<Vec<Offset>> {
    let entries = BytesToEntriesIter::new_from_header(bytes, Mode::Verify, EntryDataMode::Ignore, Sha1);
    let entries = entries.map_err(explain)?;
    ensure!(entries.len() <= MAX_OBJECTS as usize, "it has more than {MAX_OBJECTS} objects");
    entries.map(|entry| Ok(entry.map_err(explain)?.pack_offset)).collect()
}

impl Objects for Pack {
    fn content(&self, id: ObjectId) -> anyhow::Result<Option<Vec<u8>>> {
        let Some(&offset) = self.offsets.get(&id) else { return Ok(None) };
        let mut content = Vec::new();
        self.decode(offset, &mut content, &mut Inflate::default()).map_err(explain)?;
        Ok(Some(content).filter(|content| content.len() as u64 <= MAX_OBJECT_BYTES))
    }
}
