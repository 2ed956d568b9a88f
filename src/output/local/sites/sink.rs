//! An output file that is given its bytes a piece at a time: BGZF blocks if its name ends in `.gz`.

use std::{
    io::{BufWriter, Write},
    path::PathBuf,
};

use anyhow::{Context, Result};
use formats::bgzip;

use crate::output::{OutputFolder, Staged};

pub struct Sink {
    path: PathBuf,
    file: BufWriter<Staged>,
    is_compressed: bool,
}

impl Sink {
    pub fn create(out: &OutputFolder, name: &str, header: &str) -> Result<Sink> {
        let is_compressed = name.ends_with(".gz");
        let mut sink = Sink { path: out.path().join(name), file: out.create(name)?, is_compressed };
        let header = header.as_bytes();
        sink.write(&if is_compressed { bgzip::compress(header) } else { header.to_vec() })?;
        Ok(sink)
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.write_all(bytes).with_context(|| self.unwritable())
    }

    pub fn finish(mut self) -> Result<()> {
        self.write(if self.is_compressed { &bgzip::END } else { &[] })?;
        self.file.flush().with_context(|| self.unwritable())
    }

    fn unwritable(&self) -> String {
        format!("{}: cannot write", self.path.display())
    }
}
