//! The list of which analysis wrote which file.

use std::{
    fs::{self, File},
    io::{ErrorKind, Read, Write},
    path::{Component, Path},
    sync::{Arc, OnceLock},
};

use anyhow::{Context, Result};
use coordinator::checkpoint;
use formats::fingerprint::Fingerprint;
use xxhash_rust::xxh3::xxh3_64;

/// A file that many threads write is hashed in blocks of this size,
pub const BLOCK_BYTES: usize = 1 << 20;
/// which its hash says by beginning so.
const IN_BLOCKS: &str = "blocks:";

/// One result.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    /// Its path within the output folder.
    pub name: String,
    /// The command that wrote it.
    pub command: String,
    /// The hash of that run's inputs, settings and tables.
    pub analysis: String,
    /// The hash of what was written. A file with other content is the user's.
    pub xxh3: String,
}

/// A file with a line for each entry, and tabs between its fields.
pub struct Ledger(pub Vec<Entry>);

impl Ledger {
    /// A line that cannot be read only makes its file count as the user's, so it is passed over.
    pub fn read(path: &Path) -> Result<Self> {
        let bytes = match fs::read(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            bytes => bytes.with_context(|| path.display().to_string())?,
        };
        let parse = |line: &str| {
            let fields: Vec<String> = line.splitn(4, '\t').map(str::to_owned).collect();
            let [command, analysis, xxh3, name] = fields.try_into().ok()?;
            let is_word = |text: &str| text.chars().all(|letter| letter.is_ascii_alphanumeric());
            (is_inside(&name) && is_word(&command) && is_word(&analysis)).then_some(Entry {
                name,
                command,
                analysis,
                xxh3,
            })
        };
        Ok(Self(String::from_utf8_lossy(&bytes).lines().filter_map(parse).collect()))
    }

    /// Replaces the file in one step.
    pub fn write(&self, path: &Path) -> Result<()> {
        let line = |Entry { name, command, analysis, xxh3 }: &Entry| {
            format!("{command}\t{analysis}\t{xxh3}\t{name}\n")
        };
        let partial = path.with_extension("partial");
        let write = || {
            let mut file = File::create(&partial)?;
            file.write_all(self.0.iter().map(line).collect::<String>().as_bytes())?;
            checkpoint::sync(&file)?;
            fs::rename(&partial, path)
        };
        write().with_context(|| path.display().to_string())
    }

    /// The entry of the file `name` in `folder`, if that is still as a run wrote it.
    pub fn author(&self, folder: &Path, name: &str) -> Option<&Entry> {
        let path = folder.join(name);
        path.symlink_metadata().ok().filter(fs::Metadata::is_file)?;
        self.0.iter().find(|entry| entry.name == name && has_hash(&path, &entry.xxh3))
    }
}

/// The hash of a file's content.
pub fn hash(path: &Path) -> Result<String> {
    Ok(Fingerprint::of_files("result", &[path])?.xxh3)
}

/// The hash of a file that was written in blocks, from theirs.
pub fn of_blocks(hashes: impl Iterator<Item = u64>) -> String {
    format!("{IN_BLOCKS}{}", Fingerprint::of_values("result", hashes.map(u64::to_le_bytes)).xxh3)
}

/// Whether a file has the content that a hash of either kind was made of.
pub fn has_hash(path: &Path, expected: &str) -> bool {
    let in_blocks = || {
        let (file, mut block, mut hashes) = (File::open(path)?, Vec::new(), Vec::new());
        while (&file).take(BLOCK_BYTES as u64).read_to_end(&mut block)? > 0 {
            hashes.push(xxh3_64(&block));
            block.clear();
        }
        Ok(of_blocks(hashes.into_iter()))
    };
    if expected.starts_with(IN_BLOCKS) { in_blocks() } else { hash(path) }.is_ok_and(|hash| hash == expected)
}

/// Where a writer leaves the hash of all that it wrote, which spares reading the file again.
#[derive(Clone, Default)]
pub struct Receipt(Arc<OnceLock<String>>);

impl Receipt {
    pub fn sign(&self, hash: String) {
        _ = self.0.set(hash);
    }

    pub fn hash(&self) -> Option<String> {
        self.0.get().cloned()
    }
}

/// Whether the name stays within the folder that it is joined to.
pub fn is_inside(name: &str) -> bool {
    !name.is_empty() && Path::new(name).components().all(|part| matches!(part, Component::Normal(_)))
}
