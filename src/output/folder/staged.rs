//! A result that is being written.

use std::{
    fs::File,
    io::{self, Write},
};

use formats::fingerprint::Fingerprint;
use xxhash_rust::xxh3::Xxh3Default;

use super::ledger::Receipt;

/// The disk is set to work whenever so much has been written.
const WRITE_BACK_BYTES: usize = 4 << 20;

/// Hashes its bytes and starts them on their way to the disk as they come, so that the commit has little to do.
pub struct Staged {
    file: File,
    n_waiting: usize,
    hash: Xxh3Default,
    receipt: Receipt,
}

impl Staged {
    pub(super) fn new(file: File, receipt: Receipt) -> Self {
        Self { file, n_waiting: 0, hash: Xxh3Default::new(), receipt }
    }

    /// Only a hint: the commit syncs the file, and reports any failure.
    fn write_back(&mut self) {
        #[cfg(target_os = "linux")]
        // SAFETY: the file is open, and no memory is passed.
        unsafe {
            libc::sync_file_range(
                std::os::fd::AsRawFd::as_raw_fd(&self.file),
                0,
                0,
                libc::SYNC_FILE_RANGE_WRITE,
            );
        }
        self.n_waiting = 0;
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        self.receipt.sign(Fingerprint::new("result", self.hash.digest()).xxh3);
    }
}

impl Write for Staged {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let n_written = self.file.write(bytes)?;
        self.hash.update(&bytes[..n_written]);
        self.n_waiting += n_written;
        if self.n_waiting >= WRITE_BACK_BYTES {
            self.write_back();
        }
        Ok(n_written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.write_back();
        Ok(())
    }
}
