//! Each variant's allele count, number and frequency in each ancestry.

use std::io::Write;

use formats::{cell::text_cell, variant::Variant};

use crate::{
    calls::Call,
    text::{Text, push_count},
};

/// A row for each alternative allele.
pub(crate) fn push_rows(variant: Variant, calls: &[Call], n_populations: usize, text: &mut Text) {
    let Variant { chrom, pos, id, reference, .. } = variant;
    for (allele, code) in variant.alleles().zip(0..).skip(1) {
        let mut counts = vec![(0.0, 0u32); n_populations];
        for call in calls {
            call.count(code, |ancestry, copies| {
                counts[ancestry] = (counts[ancestry].0 + f64::from(copies), counts[ancestry].1 + 1)
            });
        }
        let row = &mut text.plain;
        _ = write!(row, "{}\t{pos}\t{}\t{reference}\t{allele}", text_cell(chrom), text_cell(id));
        for (count, number) in counts {
            push_count(row, count);
            _ = match number {
                0 => write!(row, "\t0\tNA"),
                _ => write!(row, "\t{number}\t{:.6}", count / f64::from(number)),
            };
        }
        text.end_row();
    }
}
