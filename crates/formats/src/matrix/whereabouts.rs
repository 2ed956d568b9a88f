//! Where a matrix lies in the user's files, so that another process can read it without their lists.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::stored::{Stored, Stretch};
use super::{Matrix, Part};
use crate::Result;
use crate::field::Field;
use crate::genotypes::{Layout, RowFile};
use crate::proof::Proof;

/// The files that hold a matrix, and the proof that one of the same name is the same file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Whereabouts {
    n_variants: usize,
    parts: Vec<PartInPlace>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct PartInPlace {
    n_samples: usize,
    files: Vec<FileInPlace>,
    rows: Option<Vec<u32>>,
    is_swapped: Vec<bool>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct FileInPlace {
    proof: Proof,
    layout: Layout,
    n_rows: usize,
}

impl Matrix {
    /// `None` unless all its rows are read where they lie.
    pub fn whereabouts(&self) -> Option<Whereabouts> {
        let of_file = |Stretch { file, n_rows, .. }: &Stretch| {
            let proof = file.is_input().then(|| Proof::of(&file.path, &file.file))??;
            Some(FileInPlace { proof, layout: file.layout, n_rows: *n_rows })
        };
        let of_part = |part: &Part| {
            let files = part.stored.stretches().map(of_file).collect::<Option<_>>()?;
            let (rows, is_swapped) = (part.rows.clone(), part.is_swapped.clone());
            Some(PartInPlace { n_samples: part.n_samples, files, rows, is_swapped })
        };
        let parts = self.parts.iter().map(of_part).collect::<Option<_>>()?;
        Some(Whereabouts { n_variants: self.n_variants, parts })
    }
}

/// A matrix that was opened by its [`Whereabouts`].
pub struct Reopened {
    matrix: Matrix,
    files: Vec<(Arc<RowFile>, Proof)>,
}

impl Whereabouts {
    /// Opens the files, and refuses any that differs in size, time of modification or hash.
    pub fn open(self) -> Result<Reopened> {
        let mut files = Vec::new();
        let mut open = |FileInPlace { proof, layout, n_rows }| {
            let file = Arc::new(RowFile { path: proof.path.clone(), file: proof.open()?, layout });
            files.push((Arc::clone(&file), proof));
            Ok(Stretch { file, first: 0, n_rows })
        };
        let part = |PartInPlace { n_samples, files, rows, is_swapped }| {
            let stored = Stored::new(n_samples, files.into_iter().map(&mut open).collect::<Result<_>>()?);
            Ok(Part {
                n_samples,
                stored,
                field: Field::Gt,
                likelihoods: None,
                columns: None,
                rows,
                is_swapped,
            })
        };
        let parts = self.parts.into_iter().map(part).collect::<Result<_>>()?;
        Ok(Reopened { matrix: Matrix { n_variants: self.n_variants, parts }, files })
    }
}

impl Reopened {
    /// What `read` gives, if no file has changed by its end.
    pub fn with<T>(&self, read: impl FnOnce(&Matrix) -> Result<T>) -> Result<T> {
        let outcome = read(&self.matrix)?;
        self.files.iter().try_for_each(|(rows, proof)| proof.check(&rows.file))?;
        Ok(outcome)
    }
}
