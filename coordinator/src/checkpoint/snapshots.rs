//! Snapshots: a fit over all loci between two passes, with its trajectories, so that it can go on to the
//! very bytes that it would have reached undisturbed.
//!
//! Version 1 is a line that names it, each block's trajectories, the blocks' places and the fit's state in
//! MessagePack, and two little-endian `u64`: where the MessagePack starts, and the XXH3 hash of all before.
//! The hash is seeded with the release and the job's identity. A snapshot that fails it is passed over, and
//! its K goes on from its starts, so releases need not agree on what a fit remembers.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, BufReader, BufWriter, Seek, SeekFrom, Write},
    ops::Range,
    os::unix::fs::FileExt,
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use dystruct::task::{FitId, Restore, Saved, Task};
use parking_lot::{Condvar, Mutex};
use serde::{Serialize, de::DeserializeOwned};
use xxhash_rust::xxh3::Xxh3;

const FIRST_LINE: &[u8] = b"driftmix snapshot 1\n";
/// About this much of the trajectories travels in one request.
pub(crate) const WAVE_BYTES: usize = 4 << 20;

type Places = BTreeMap<u32, Range<u64>>;

/// The snapshots of one job, one for each K.
pub struct Snapshots {
    folder: PathBuf,
    seed: u64,
    /// The time between two snapshots of a fit.
    interval: Duration,
    /// Snapshots from before this moment are to be renewed.
    asked_at: Mutex<Option<Instant>>,
    stop: Mutex<Stop>,
    changed: Condvar,
}

#[derive(Default)]
struct Stop {
    is_near: bool,
    n_running: usize,
}

/// A fit that [`Snapshots::save_now`] waits for, until this is dropped.
pub(crate) struct Running<'a>(&'a Snapshots);

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.stop.lock().n_running -= 1;
        self.0.changed.notify_all();
    }
}

impl Snapshots {
    pub(super) fn new(folder: PathBuf, seed: u64, interval: Duration) -> Self {
        Self {
            folder,
            seed,
            interval,
            asked_at: Mutex::default(),
            stop: Mutex::default(),
            changed: Condvar::new(),
        }
    }

    /// Has each running fit saved at the end of its pass.
    pub(crate) fn save_soon(&self) {
        *self.asked_at.lock() = Some(Instant::now());
    }

    /// Whether a fit's last snapshot is older than this share of the interval, or than a request for one.
    pub(crate) fn is_due(&self, saved_at: Instant, share: f64) -> bool {
        saved_at.elapsed() >= self.interval.mul_f64(share) || Some(saved_at) < *self.asked_at.lock()
    }

    /// Has each running fit saved at the end of its pass, and waits for that no longer than `patience`.
    pub fn save_now(&self, patience: Duration) {
        let mut stop = self.stop.lock();
        stop.is_near = true;
        self.changed.wait_while_for(&mut stop, |stop| stop.n_running > 0, patience);
    }

    pub(crate) fn is_stopping(&self) -> bool {
        self.stop.lock().is_near
    }

    pub(crate) fn note_running(&self) -> Running<'_> {
        self.stop.lock().n_running += 1;
        Running(self)
    }

    pub(crate) fn path(&self, k: usize) -> PathBuf {
        self.folder.join(format!("K{k}"))
    }

    /// The snapshot of a K, if there is one that is whole and of this job and release.
    pub(crate) fn open<S: DeserializeOwned>(&self, k: usize) -> Option<(S, Arc<Snapshot>)> {
        let mut file = File::open(self.path(k)).ok()?;
        let mut read = || {
            let (hashed, mut words) = (file.metadata().ok()?.len().checked_sub(16)? + 8, [[0; 8]; 2]);
            file.read_exact_at(words.as_flattened_mut(), hashed - 8).ok()?;
            let [start, hash] = words.map(u64::from_le_bytes);
            (hash == self.hash(&file, hashed).ok()?).then(|| file.seek(SeekFrom::Start(start)))?.ok()?;
            rmp_serde::from_read::<_, (Places, S)>(BufReader::new(&file)).ok()
        };
        let Some((places, state)) = read() else {
            let path = self.path(k);
            tracing::warn!(
                "{} is damaged or from another release, so that fit is done again",
                path.display()
            );
            return None;
        };
        Some((state, Arc::new(Snapshot { file, places })))
    }

    /// Begins a snapshot, which replaces the one before only once it is whole.
    pub(crate) fn draft(&self, k: usize) -> io::Result<Draft<'_>> {
        fs::create_dir_all(&self.folder)?;
        let partial = self.path(k).with_extension("partial");
        let file = File::options().read(true).write(true).create(true).truncate(true).open(&partial)?;
        let hasher = Xxh3::with_seed(self.seed);
        let mut draft = Draft { snapshots: self, k, partial, file, hasher, length: 0, places: Places::new() };
        draft.write_all(FIRST_LINE)?;
        Ok(draft)
    }

    fn hash(&self, file: &File, length: u64) -> io::Result<u64> {
        let (mut hasher, mut buffer) = (Xxh3::with_seed(self.seed), vec![0; 1 << 18]);
        for start in (0..length).step_by(buffer.len()) {
            buffer.truncate((length - start) as usize);
            file.read_exact_at(&mut buffer, start)?;
            hasher.update(&buffer);
        }
        Ok(hasher.digest())
    }
}

/// A snapshot that is being written.
pub(crate) struct Draft<'a> {
    snapshots: &'a Snapshots,
    k: usize,
    partial: PathBuf,
    file: File,
    /// Of all that is written.
    hasher: Xxh3,
    length: u64,
    places: Places,
}

impl Write for Draft<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let n_written = self.file.write(bytes)?;
        self.hasher.update(&bytes[..n_written]);
        self.length += n_written as u64;
        Ok(n_written)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Draft<'_> {
    pub fn add(&mut self, blocks: Saved) -> io::Result<()> {
        for (block, bytes) in blocks {
            let start = self.length;
            self.write_all(&bytes)?;
            self.places.insert(block, start..self.length);
        }
        Ok(())
    }

    pub fn finish(mut self, state: &impl Serialize) -> io::Result<Arc<Snapshot>> {
        let (start, places) = (self.length, std::mem::take(&mut self.places));
        let mut writer = BufWriter::with_capacity(1 << 18, &mut self);
        rmp_serde::encode::write_named(&mut writer, &(&places, state)).map_err(io::Error::other)?;
        writer.write_all(&start.to_le_bytes())?;
        writer.into_inner().map_err(io::IntoInnerError::into_error)?;
        self.file.write_all(&self.hasher.digest().to_le_bytes())?;
        super::sync(&self.file)?;
        fs::rename(&self.partial, self.snapshots.path(self.k))?;
        Ok(Arc::new(Snapshot { file: self.file.try_clone()?, places }))
    }
}

impl Drop for Draft<'_> {
    /// A draft that filled the disk must not keep it from the results.
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.partial);
    }
}

/// The trajectories of one snapshot. They can still be read after a later one has replaced it.
pub struct Snapshot {
    file: File,
    places: Places,
}

impl Snapshot {
    /// The tasks that give a fit these trajectories in the `blocks`, each with the blocks that it is for.
    pub(crate) fn restorations<'a>(
        &'a self,
        fit: FitId,
        blocks: &'a [u32],
    ) -> impl Iterator<Item = io::Result<(Task, &'a [u32])>> {
        let largest = self.places.values().map(|place| place.end - place.start).max().unwrap_or(1);
        blocks.chunks(WAVE_BYTES.div_ceil(largest as usize)).map(move |wave| {
            let read = |block: &u32| Ok((*block, read_place(&self.file, &self.places[block])?.into()));
            Ok((Restore(fit, wave.iter().map(read).collect::<io::Result<_>>()?).into(), wave))
        })
    }
}

pub(crate) fn read_place(file: &File, place: &Range<u64>) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; (place.end - place.start) as usize];
    file.read_exact_at(&mut bytes, place.start)?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_snapshot_is_read_back_only_if_it_is_whole_and_of_this_job() {
        let folder = tempfile::tempdir().unwrap();
        let of_job = |seed| Snapshots::new(folder.path().join("checkpoint"), seed, Duration::ZERO);
        let (snapshots, blocks) =
            (of_job(1), Saved::from([(0, vec![1; 300_000].into()), (7, vec![2; 5].into())]));
        let mut draft = snapshots.draft(3).unwrap();
        draft.add(blocks.clone()).unwrap();
        draft.finish(&0.1).unwrap();
        drop(snapshots.draft(3).unwrap());

        let (state, snapshot) = snapshots.open::<f64>(3).unwrap();
        let tasks: Vec<_> = snapshot.restorations(FitId(9), &[0, 7]).map(|task| task.unwrap().0).collect();
        assert_eq!((state, tasks), (0.1, vec![Restore(FitId(9), blocks).into()]));
        assert!(of_job(2).open::<f64>(3).is_none());
        let mut bytes = fs::read(snapshots.path(3)).unwrap();
        bytes[299_000] ^= 1;
        for damaged in [&bytes[..], &bytes[..9]] {
            fs::write(snapshots.path(3), damaged).unwrap();
            assert!(snapshots.open::<f64>(3).is_none());
        }
    }
}
