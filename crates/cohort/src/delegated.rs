//! Passes over the genotypes that other processes make, where they see the same files. Whatever they leave undone is
//! done here, with the same result.

use formats::matrix::{Matrix, Whereabouts};
use formats::{Result, packed};
use serde::{Deserialize, Serialize};

use crate::scan::{Scan, Usable, rows_per_piece, scan_slice};

/// Fewer bytes of genotypes are read sooner than a process is waited for.
const LEAST_BYTES: usize = 8 << 20;
/// Selected rows come back in answers of about this size, so that many can be on their way.
const ANSWER_BYTES: usize = 1 << 18;

/// Other processes that may read the genotypes.
pub trait Readers: Sync {
    /// Has them open the files, and returns how many could.
    fn open(&self, files: Whereabouts) -> usize;

    /// Gives the `nth` order of a pass to one of them. `None` if none could carry it out.
    fn ask(&self, nth: usize, order: &Order) -> Option<Answer>;
}

/// Nobody else.
impl Readers for () {
    fn open(&self, _files: Whereabouts) -> usize {
        0
    }

    fn ask(&self, _nth: usize, _order: &Order) -> Option<Answer> {
        None
    }
}

/// Work on some rows over some columns. Both lists ascend.
#[derive(Serialize, Deserialize)]
pub struct Order {
    rows: Vec<u32>,
    columns: Vec<u32>,
    /// Without it, the rows themselves are wanted.
    counting: Option<Counting>,
}

#[derive(Serialize, Deserialize)]
struct Counting {
    /// The rows of the pass that come before these.
    n_before: usize,
    /// For each column.
    #[serde(with = "serde_bytes")]
    ploidy: Vec<u8>,
    /// For each row.
    is_kept: Vec<bool>,
    usable: Usable,
}

/// What an [`Order`] gives.
#[derive(Serialize, Deserialize)]
pub enum Answer {
    /// The counts of its rows and columns.
    Counted(Scan),
    /// Its packed rows.
    Selected(#[serde(with = "serde_bytes")] Vec<u8>),
}

impl Order {
    /// Carries it out, on rayon's threads.
    pub fn run(&self, matrix: &Matrix) -> Result<Answer> {
        let Self { rows, columns, counting } = self;
        if let Some(Counting { n_before, ploidy, is_kept, usable }) = counting {
            let is_tallied = |index: usize, counts| is_kept[index] && usable.admits(counts);
            return scan_slice(matrix, rows, *n_before, columns, ploidy, is_tallied).map(Answer::Counted);
        }
        let mut selected = vec![0; rows.len() * packed::row_bytes(columns.len())];
        matrix.read_selected(rows, columns, &mut selected).map(|()| Answer::Selected(selected))
    }

    /// Whether this has the shape of its answer.
    pub fn accepts(&self, answer: &Answer) -> bool {
        let (n_rows, n_columns) = (self.rows.len(), self.columns.len());
        match answer {
            Answer::Counted(Scan { variants, samples, .. }) => {
                self.counting.is_some() && (variants.len(), samples.len()) == (n_rows, n_columns)
            }
            Answer::Selected(rows) => {
                self.counting.is_none() && rows.len() == n_rows * packed::row_bytes(n_columns)
            }
        }
    }
}

/// A matrix, and those who help to read it.
pub(crate) struct Delegated<'a> {
    matrix: &'a Matrix,
    readers: &'a dyn Readers,
    n_readers: usize,
}

impl<'a> Delegated<'a> {
    /// Without help if nobody can give it, or `n_rows` are too few to need it.
    pub fn new(matrix: &'a Matrix, readers: &'a dyn Readers, n_rows: usize) -> Self {
        let files = (n_rows * matrix.row_bytes() >= LEAST_BYTES).then(|| matrix.whereabouts()).flatten();
        let n_readers = files.map_or(0, |files| readers.open(files));
        Self { matrix, readers: if n_readers > 0 { readers } else { &() }, n_readers }
    }

    /// Hands `take` the answers to `n_orders`, in order.
    fn run(
        &self,
        n_orders: usize,
        order: impl Fn(usize) -> Order + Sync,
        mut take: impl FnMut(Answer) + Send,
    ) -> Result<()> {
        let answer = |&nth: &usize| {
            let order = order(nth);
            self.readers.ask(nth, &order).map_or_else(|| order.run(self.matrix), Ok)
        };
        threads::in_order(&Vec::from_iter(0..n_orders), 2 * self.n_readers, answer, |answer| {
            take(answer);
            Ok(())
        })
    }

    /// As [`crate::scan::scan_part`]. Each reader counts the stretch of the genome that it is likely to load later,
    /// and then has in its cache.
    pub fn scan(
        &self,
        rows: &[u32],
        columns: &[u32],
        ploidy: &[u8],
        is_kept: impl Fn(usize) -> bool + Sync,
        usable: Usable,
    ) -> Result<Scan> {
        let length =
            rows.len().max(1).div_ceil(self.n_readers.max(1)).next_multiple_of(rows_per_piece(columns.len()));
        let order = |nth: usize| {
            let rows = &rows[nth * length..rows.len().min((nth + 1) * length)];
            let counting = Counting {
                n_before: nth * length,
                ploidy: columns.iter().map(|&sample| ploidy[sample as usize]).collect(),
                is_kept: rows.iter().map(|&row| is_kept(row as usize)).collect(),
                usable,
            };
            Order { rows: rows.to_vec(), columns: columns.to_vec(), counting: Some(counting) }
        };
        let mut whole = Scan::empty(columns.len());
        self.run(rows.len().div_ceil(length), order, |answer| match answer {
            Answer::Counted(slice) => whole.append(slice),
            Answer::Selected(_) => unreachable!("the answer was accepted"),
        })?;
        Ok(whole.spread(rows, self.matrix.n_variants(), columns, ploidy.len()))
    }
}

/// Hands `take` the packed `rows` over the `columns`, some at a time and in order.
pub(crate) fn select(
    matrix: &Matrix,
    readers: &dyn Readers,
    rows: &[u32],
    columns: &[u32],
    mut take: impl FnMut(&mut [u8]) + Send,
) -> Result<()> {
    // Where all the columns are wanted, a reader would only pass the file on.
    let delegated = Delegated::new(
        matrix,
        if 2 * columns.len() < matrix.n_samples() { readers } else { &() },
        rows.len(),
    );
    let pieces = Vec::from_iter(rows.chunks(ANSWER_BYTES.div_ceil(packed::row_bytes(columns.len()))));
    let order = |nth: usize| Order { rows: pieces[nth].to_vec(), columns: columns.to_vec(), counting: None };
    delegated.run(pieces.len(), order, |answer| match answer {
        Answer::Selected(mut rows) => take(&mut rows),
        Answer::Counted(_) => unreachable!("the answer was accepted"),
    })
}
