//! The order in which kernels see samples: sorted by time point.

use std::ops::{Deref, Index, Range};

use evidence::Uncertainty;
use ndarray::Array2;
use serde::{Deserialize, Serialize};

/// A sample's place in a [`RowOrder`], as opposed to its number among the caller's samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Row(pub usize);

impl Row {
    /// Its part of a flat rows × `width` table.
    pub fn of<T>(self, table: &[T], width: usize) -> &[T] {
        &table[self.0 * width..][..width]
    }
}

/// One value for each row.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ByRow<T>(pub Vec<T>);

impl<T> Index<Row> for ByRow<T> {
    type Output = T;

    fn index(&self, row: Row) -> &T {
        &self.0[row.0]
    }
}

impl<T> Deref for ByRow<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T> FromIterator<T> for ByRow<T> {
    fn from_iter<I: IntoIterator<Item = T>>(values: I) -> Self {
        Self(values.into_iter().collect())
    }
}

/// What is known of a sample at a site.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Calling {
    /// One allele.
    Haploid,
    /// Two.
    Diploid,
    /// The likelihoods of a diploid's genotypes.
    Uncertain(Uncertainty),
}

impl Calling {
    /// The alleles that a site is worth.
    #[inline(always)]
    pub fn alleles(self) -> f32 {
        match self {
            Self::Haploid => 1.0,
            Self::Diploid => 2.0,
            Self::Uncertain(uncertainty) => uncertainty.alleles(),
        }
    }

    /// Whether it has likelihoods in place of calls.
    #[inline(always)]
    pub fn is_uncertain(self) -> bool {
        matches!(self, Self::Uncertain(_))
    }
}

/// From a ploidy of 1 or 2.
impl From<u8> for Calling {
    fn from(ploidy: u8) -> Self {
        if ploidy == 1 { Self::Haploid } else { Self::Diploid }
    }
}

/// Maps the caller's *samples* to *rows*, in which each time point is one run, with its uncertain rows last.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RowOrder {
    row_of_sample: Vec<u32>,
    /// The first row of each time point, then the number of rows.
    time_starts: Vec<u32>,
    callings: ByRow<Calling>,
    /// The uncertain rows before each row, then all of them.
    uncertain_before: Vec<u32>,
}

impl RowOrder {
    /// `time_of_sample` and `callings` have one entry for each sample.
    pub fn new(time_of_sample: &[usize], n_times: usize, callings: &[impl Into<Calling> + Copy]) -> Self {
        let mut order: Vec<usize> = (0..time_of_sample.len()).collect();
        order.sort_by_key(|&sample| (time_of_sample[sample], callings[sample].into().is_uncertain()));
        let callings: ByRow<Calling> = order.iter().map(|&sample| callings[sample].into()).collect();
        let mut row_of_sample = vec![0; order.len()];
        for (row, &sample) in order.iter().enumerate() {
            row_of_sample[sample] = row as u32;
        }
        Self {
            row_of_sample,
            time_starts: (0..=n_times)
                .map(|t| order.partition_point(|&s| time_of_sample[s] < t) as u32)
                .collect(),
            uncertain_before: Self::count_uncertain(&callings),
            callings,
        }
    }

    fn count_uncertain(callings: &[Calling]) -> Vec<u32> {
        let counts = callings.iter().scan(0, |count, calling| {
            *count += u32::from(calling.is_uncertain());
            Some(*count)
        });
        std::iter::once(0).chain(counts).collect()
    }

    /// Whether [`Self::new`] could have made it: for one that has come over the network.
    pub fn is_consistent(&self) -> bool {
        let (mut rows, n_rows) = (self.row_of_sample.clone(), self.n_rows() as u32);
        rows.sort_unstable();
        rows.into_iter().eq(0..n_rows)
            && matches!(self.time_starts[..], [0, .., last] if last == n_rows)
            && self.time_starts.is_sorted()
            && self.callings.len() == self.n_rows()
            && self.uncertain_before == Self::count_uncertain(&self.callings)
            && (0..self.n_times())
                .all(|time| self.callings.0[self.rows_at(time)].is_sorted_by_key(|row| row.is_uncertain()))
    }

    /// The number of samples, and so of rows.
    pub fn n_rows(&self) -> usize {
        self.row_of_sample.len()
    }

    /// The number of time points.
    pub fn n_times(&self) -> usize {
        self.time_starts.len() - 1
    }

    /// Every row, ascending.
    pub fn rows(&self) -> impl Iterator<Item = Row> + use<> {
        (0..self.n_rows()).map(Row)
    }

    /// The numbers of a time point's rows.
    pub fn rows_at(&self, time: usize) -> Range<usize> {
        self.time_starts[time] as usize..self.time_starts[time + 1] as usize
    }

    /// The time point of a row.
    pub fn time_of(&self, row: Row) -> usize {
        self.time_starts.partition_point(|&start| start as usize <= row.0) - 1
    }

    /// The row of a sample.
    pub fn row_of(&self, sample: usize) -> Row {
        Row(self.row_of_sample[sample] as usize)
    }

    /// What is known of a row at a site.
    #[inline(always)]
    pub fn calling(&self, row: Row) -> Calling {
        self.callings[row]
    }

    /// The alleles that one call of a row is worth: 1 if it is pseudo-haploid, and 2 only if both are seen.
    pub fn ploidy(&self, row: Row) -> f64 {
        self.callings[row].alleles().into()
    }

    /// The number of rows that have likelihoods.
    pub fn n_uncertain(&self) -> usize {
        self.uncertain_before[self.n_rows()] as usize
    }

    /// Whether none of the rows has likelihoods.
    #[inline(always)]
    pub(crate) fn are_certain(&self, rows: Range<usize>) -> bool {
        self.uncertain_before[rows.start] == self.uncertain_before[rows.end]
    }

    /// A row's place among those that have likelihoods if it has, and otherwise among the rest.
    #[inline(always)]
    pub(crate) fn slot(&self, row: Row) -> usize {
        let before = self.uncertain_before[row.0] as usize;
        if self.callings[row].is_uncertain() { before } else { row.0 - before }
    }

    /// A time point's rows in runs of at most `size`, none of which has both calls and likelihoods.
    pub(crate) fn runs_at(&self, time: usize, size: usize) -> impl Iterator<Item = Range<usize>> + use<> {
        let Range { start, end } = self.rows_at(time);
        let middle = end - (self.uncertain_before[end] - self.uncertain_before[start]) as usize;
        let runs = move |rows: Range<usize>| {
            rows.clone().step_by(size).map(move |first| first..rows.end.min(first + size))
        };
        runs(start..middle).chain(runs(middle..end))
    }

    /// Each row's value, from its sample's.
    pub fn by_row<T: Clone + Default>(&self, of_sample: impl Fn(usize) -> T) -> ByRow<T> {
        let mut values = vec![T::default(); self.n_rows()];
        (0..self.n_rows()).for_each(|sample| values[self.row_of(sample).0] = of_sample(sample));
        ByRow(values)
    }

    /// Turns a flat rows × `width` table into a samples × `width` matrix.
    pub fn to_samples(&self, by_row: &[f64], width: usize) -> Array2<f64> {
        Array2::from_shape_fn((self.n_rows(), width), |(sample, k)| self.row_of(sample).of(by_row, width)[k])
    }
}
