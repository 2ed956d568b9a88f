//! A folder of results that changes only when a run has succeeded, and from which nothing is lost.
//!
//! Files are staged in a hidden folder. A commit first writes down what it has staged, and then moves the files
//! in, so that the next run can finish a commit that was killed. [`placing`] says what gives way to what.

mod blocks;
mod ledger;
mod lock;
mod placing;
mod staged;

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, BufWriter, Write},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Mutex,
};

use anyhow::{Context, Result, ensure};
use formats::fingerprint::Fingerprint;

pub use self::{
    blocks::Blocks,
    placing::{Kept, RUN_RECORD},
    staged::Staged,
};
use self::{
    ledger::{Entry, Ledger, Receipt},
    lock::Lock,
};

const STAGING: &str = ".driftmix-staging";
/// The list of what is staged. Once it exists, the run has succeeded.
const COMMITTED: &str = ".driftmix-committed";

/// A sync mostly waits, and those that wait together share one flush of the disk.
const SYNCS_AT_ONCE: usize = 8;

/// A command, and the results that it may write.
#[derive(Clone, Copy, Debug)]
pub struct Command {
    /// As it is typed, such as `global`.
    pub name: &'static str,
    /// The names of its results besides those that every command writes, in which one `*` stands for any text.
    /// An input with such a name is refused before the work starts, and not only when the result is written.
    pub results: &'static [&'static str],
}

/// What every command writes.
const COMMON_RESULTS: &[&str] = &[RUN_RECORD, "report.html", "dropped.tsv"];
/// The results that quote the command line, and so may differ between two runs of one analysis.
const WITH_COMMAND_LINE: [&str; 2] = [RUN_RECORD, "report.html"];

/// The output folder of one run. Dropping it without [`Self::commit`] discards what was staged.
pub struct OutputFolder {
    path: PathBuf,
    command: Command,
    inputs: Vec<FileId>,
    staged: Mutex<BTreeMap<String, Receipt>>,
    /// What the commit of a killed run moved aside when this run finished it.
    kept: Vec<Kept>,
    lock: Lock,
    _created: Option<RemovedIfEmpty>,
}

/// A device and an inode.
type FileId = (u64, u64);

impl OutputFolder {
    /// Creates and locks the folder, and checks that `command` can write there without harm to `inputs`.
    pub fn open(path: &Path, command: Command, inputs: &[PathBuf]) -> Result<Self> {
        let unwritable =
            || format!("{}: cannot write to this output folder; choose another with -o", path.display());
        let created = (!path.exists()).then(|| RemovedIfEmpty(path.to_owned()));
        fs::create_dir_all(path).with_context(unwritable)?;
        let lock = Lock::take(path)?;
        let (path, staged) = (path.to_owned(), Mutex::default());
        let mut folder =
            Self { path, command, inputs: Vec::new(), staged, kept: Vec::new(), lock, _created: created };
        let find_inputs = || inputs.iter().filter_map(|input| file_id(input)).collect();
        if folder.staging().join(COMMITTED).exists() {
            tracing::info!("moving in the results of a run that was killed as it ended");
            folder.inputs = find_inputs();
            folder.kept = folder.move_in()?;
        }
        folder.inputs = find_inputs();
        // A run that was killed earlier than that leaves files that are no results.
        _ = fs::remove_dir_all(folder.staging());
        fs::create_dir(folder.staging()).with_context(unwritable)?;
        for entry in fs::read_dir(&folder.path).with_context(unwritable)? {
            let name = entry?.file_name().to_string_lossy().into_owned();
            if command.results.iter().chain(COMMON_RESULTS).any(|pattern| matches(pattern, &name)) {
                folder.check_not_input(&name)?;
            }
        }
        Ok(folder)
    }

    /// The folder itself, which is also the place for checkpoints and temporary files.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The name of the command.
    pub fn command(&self) -> &'static str {
        self.command.name
    }

    /// Where to write the result `name`, which may lie in a subfolder, until the commit.
    fn stage(&self, name: &str, receipt: Receipt) -> Result<PathBuf> {
        assert!(ledger::is_inside(name), "a result must lie inside the output folder");
        self.lock.check()?;
        self.check_not_input(name)?;
        let staged = self.staging().join(name);
        placing::create_parent(&staged).with_context(|| self.cannot_write(name))?;
        self.staged.lock().expect("no holder panics").insert(name.to_owned(), receipt);
        Ok(staged)
    }

    /// Opens the result `name` for a writer that streams. The caller must flush it.
    pub fn create(&self, name: &str) -> Result<BufWriter<Staged>> {
        let receipt = Receipt::default();
        let file =
            File::create(self.stage(name, receipt.clone())?).with_context(|| self.cannot_write(name))?;
        Ok(BufWriter::with_capacity(1 << 16, Staged::new(file, receipt)))
    }

    /// Opens the result `name` for writers on several threads. The caller must finish it.
    pub fn create_in_blocks(&self, name: &str) -> Result<Blocks> {
        let receipt = Receipt::default();
        Blocks::create(&self.stage(name, receipt.clone())?, receipt).with_context(|| self.cannot_write(name))
    }

    /// Stages the result `name` with what `fill` writes.
    pub fn write(
        &self,
        name: &str,
        fill: impl FnOnce(&mut BufWriter<Staged>) -> io::Result<()>,
    ) -> Result<()> {
        let mut writer = self.create(name)?;
        fill(&mut writer).and_then(|()| writer.flush()).with_context(|| self.cannot_write(name))
    }

    /// The names of the results so far, sorted.
    pub fn names(&self) -> Vec<String> {
        self.staged.lock().expect("no holder panics").keys().cloned().collect()
    }

    /// Moves the staged files in, and returns what had to give way to them. Only the files of the same
    /// analysis are replaced: one with the same `description`, whose tables had the same bytes.
    pub fn commit(mut self, description: &str) -> Result<Vec<Kept>> {
        let describe = |name: &String| {
            let staged = self.staging().join(name);
            File::open(&staged)
                .and_then(|file| coordinator::checkpoint::sync(&file))
                .with_context(|| self.cannot_write(name))?;
            let command = self.command.name.to_owned();
            let signed = self.staged.lock().expect("no holder panics")[name].hash();
            let xxh3 = signed.map_or_else(|| ledger::hash(&staged), Ok)?;
            anyhow::Ok(Entry { xxh3, name: name.clone(), command, analysis: String::new() })
        };
        let entries = Mutex::new(Vec::new());
        threads::for_each(&self.names(), SYNCS_AT_ONCE, |name| {
            describe(name).map(|entry| entries.lock().expect("no holder panics").push(entry))
        })?;
        let mut staged = Ledger(entries.into_inner().expect("no holder panics"));
        staged.0.sort();
        let tables = staged.0.iter().filter(|entry| !WITH_COMMAND_LINE.contains(&&*entry.name));
        let analysis =
            Fingerprint::of_values("analysis", tables.map(|entry| &*entry.xxh3).chain([description]));
        staged.0.iter_mut().for_each(|entry| entry.analysis.clone_from(&analysis.xxh3));
        self.lock.check()?;
        staged.write(&self.staging().join(COMMITTED))?;
        let kept = self.move_in()?;
        Ok(self.kept.drain(..).chain(kept).collect())
    }

    fn move_in(&self) -> Result<Vec<Kept>> {
        let committed = self.staging().join(COMMITTED);
        let is_input = |path: &Path| file_id(path).is_some_and(|file| self.inputs.contains(&file));
        let kept = placing::move_in(&self.path, &self.staging(), &Ledger::read(&committed)?, &is_input);
        let kept = kept.with_context(|| {
            let staging = self.staging();
            format!(
                "the results are safe in {}, and the next run in this folder moves them in",
                staging.display()
            )
        })?;
        fs::remove_file(committed)?;
        Ok(kept)
    }

    fn staging(&self) -> PathBuf {
        self.path.join(STAGING)
    }

    /// If an input were moved aside, the same command would next read a result in its place.
    fn check_not_input(&self, name: &str) -> Result<()> {
        let target = self.path.join(name);
        ensure!(
            file_id(&target).is_none_or(|file| !self.inputs.contains(&file)),
            "{}: this input would be replaced by the results; choose another output folder with -o",
            target.display()
        );
        Ok(())
    }

    fn cannot_write(&self, name: &str) -> String {
        self.path.join(name).display().to_string()
    }
}

impl Drop for OutputFolder {
    fn drop(&mut self) {
        if self.lock.check().is_ok() && !self.staging().join(COMMITTED).exists() {
            _ = fs::remove_dir_all(self.staging());
        }
    }
}

/// A folder that the run created, and that stays only if the run left something in it.
struct RemovedIfEmpty(PathBuf);

impl Drop for RemovedIfEmpty {
    fn drop(&mut self) {
        _ = fs::remove_dir(&self.0);
    }
}

fn file_id(path: &Path) -> Option<FileId> {
    fs::metadata(path).ok().map(|metadata| (metadata.dev(), metadata.ino()))
}

fn matches(pattern: &str, name: &str) -> bool {
    match pattern.split_once('*') {
        Some((start, end)) => name.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
        None => pattern == name,
    }
}
