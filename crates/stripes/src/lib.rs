//! The rows of the files that run along the genome with everyone on each row.
//!
//! A [`Stripe`] has the whole cohort's calls on a stretch of a chromosome, and all else that its rows say, so any
//! process can format it. [`Stripe::rows`] does that for several tables at once, and compresses those that are.
//!
//! | Module | Job |
//! |---|---|
//! | `stripe` | What a stripe holds |
//! | `posteriors` | The tables with a row for each window |
//! | `calls`, `dosages` | Everyone's alleles and ancestries at a marker, which are decoded once for all tables |
//! | `vcf`, `tractor`, `frequencies` | The tables with a row for each marker |
//! | `text` | A file's rows, compressed as they come |

mod calls;
mod dosages;
mod frequencies;
mod posteriors;
mod stripe;
mod text;
mod tractor;
mod vcf;

use alloy::{Extras, n_pairs};
use serde::{Deserialize, Serialize};

use self::{calls::Calls, text::Text};
pub use self::{
    stripe::{Marker, Seat, Stripe, Window},
    text::push_code,
};

/// A kind of file.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub enum Table {
    /// Posteriors over unordered pairs.
    Pairs,
    /// RFMix's posteriors of each haplotype.
    Fb,
    /// FLARE's VCF.
    Vcf,
    /// Tractor's two files for each population: dosages, then hapcounts.
    Tractor,
    /// Allele frequencies in each ancestry.
    Frequencies,
}

/// The next bytes of one file.
#[derive(Deserialize, Serialize)]
pub struct Rows(#[serde(with = "compact")] pub Vec<u8>);

impl Table {
    /// Whether its rows come as BGZF blocks.
    pub fn is_compressed(self) -> bool {
        self != Table::Fb
    }

    /// The files that it takes.
    pub fn n_files(self, n_populations: usize) -> usize {
        if self == Table::Tractor { 2 * n_populations } else { 1 }
    }

    /// What a stripe must have for these tables.
    pub fn extras(tables: &[Table]) -> Extras {
        Extras {
            pairs: tables.contains(&Table::Pairs),
            marginals: tables.contains(&Table::Fb),
            alleles: tables.iter().any(|table| !matches!(table, Table::Pairs | Table::Fb)),
        }
    }

    /// About the bytes of its text for each window, and for each marker.
    pub fn text_bytes(self, n_people: usize, n_populations: usize) -> [usize; 2] {
        /// The cells before the people's.
        const PLACE: usize = 40;
        match self {
            Table::Pairs => [n_people * (PLACE + 8 * n_pairs(n_populations)), 0],
            Table::Fb => [PLACE + n_people * 16 * n_populations, 0],
            Table::Vcf => [0, PLACE + 8 * n_people],
            Table::Tractor => [0, 2 * n_populations * (PLACE + 2 * n_people)],
            // A row is short, but takes as long to make as one with a cell for each person.
            Table::Frequencies => [0, PLACE + n_people],
        }
    }
}

impl Stripe {
    /// The rows of each file of its tables, in order.
    pub fn rows(&self) -> Vec<Rows> {
        let texts = |table: Table| {
            Vec::from_iter((0..table.n_files(self.n_populations)).map(|_| Text::new(table.is_compressed())))
        };
        let mut tables = Vec::from_iter(self.tables.iter().map(|&table| (table, texts(table))));
        for (table, texts) in &mut tables {
            match table {
                Table::Pairs => posteriors::push_pairs(self, &mut texts[0]),
                Table::Fb => posteriors::push_marginals(self, &mut texts[0]),
                _ => {}
            }
        }
        let wants_dosages =
            self.tables.iter().any(|table| matches!(table, Table::Tractor | Table::Frequencies));
        let mut calls = Calls::default();
        for marker in &self.markers {
            calls.decode(self, marker, wants_dosages);
            let variant = marker.variant(&self.chromosome);
            for (table, texts) in &mut tables {
                match table {
                    Table::Vcf => vcf::push_row(variant, &calls.all, &mut texts[0]),
                    Table::Tractor => tractor::push_rows(variant, &calls.all, texts),
                    Table::Frequencies => {
                        frequencies::push_rows(variant, &calls.all, self.n_populations, &mut texts[0])
                    }
                    Table::Pairs | Table::Fb => {}
                }
            }
        }
        tables.into_iter().flat_map(|(_, texts)| texts).map(|text| Rows(text.finish())).collect()
    }

    /// The files that it has rows of.
    pub fn n_files(&self) -> usize {
        self.tables.iter().map(|table| table.n_files(self.n_populations)).sum()
    }
}
