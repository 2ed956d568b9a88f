//! Tractor's tables: for each population the dosages and the hapcounts, with a row for each alternative allele.

use std::cell::LazyCell;

use formats::variant::Variant;

use crate::{
    calls::Call,
    text::{Text, push_count},
};

pub(crate) fn push_rows(variant: Variant, calls: &[Call], texts: &mut [Text]) {
    let Variant { chrom, pos, id, reference, .. } = variant;
    for (allele, code) in variant.alleles().zip(0..).skip(1) {
        let place = format!("{chrom}\t{pos}\t{id}\t{reference}\t{allele}");
        for (both, population) in texts.as_chunks_mut::<2>().0.iter_mut().zip(0..) {
            both.iter_mut().for_each(|text| text.plain.extend_from_slice(place.as_bytes()));
            push_counts(both.each_mut().map(|text| &mut text.plain), calls, population, code);
            both.iter_mut().for_each(Text::end_row);
        }
    }
}

/// Appends everyone's dosages of `allele`, and their hapcounts.
fn push_counts([dosages, hapcounts]: [&mut Vec<u8>; 2], calls: &[Call], population: u8, allele: u8) {
    let imputed = LazyCell::new(|| Imputed::new(calls, population, allele));
    for call in calls {
        if let (2, Some(alleles), None) = (call.ploidy, call.alleles, call.expected) {
            let is_own = |side: usize| u8::from(call.ancestries[side] == population);
            let copies = |side: usize| is_own(side) & u8::from(alleles[side] == allele);
            dosages.extend([b'\t', b'0' + copies(0) + copies(1)]);
            hapcounts.extend([b'\t', b'0' + is_own(0) + is_own(1)]);
            continue;
        }
        let hapcount = if call.ploidy > 0 { hapcount(call, population).into() } else { imputed.hapcount };
        push_count(
            dosages,
            dosage(call, population, allele).map_or_else(|| hapcount * imputed.frequency, f64::from),
        );
        push_count(hapcounts, hapcount);
    }
}

fn hapcount(call: &Call, population: u8) -> f32 {
    sum(call, population, [1.0; 2])
}

/// Copies of `allele` on the haplotypes of `population`.
fn dosage(call: &Call, population: u8, allele: u8) -> Option<f32> {
    Some(sum(call, population, call.copies(allele)?))
}

#[inline]
fn sum(call: &Call, population: u8, values: [f32; 2]) -> f32 {
    let is_own = |side: usize| side < call.ploidy.into() && call.ancestries[side] == population;
    let of = |side: usize| if is_own(side) { values[side] } else { 0.0 };
    of(0) + of(1)
}

/// What stands in for missing calls in one row, where a single `NA` would blank the row's allele frequency. Means of
/// the others change neither that frequency nor, under the null, the regression.
struct Imputed {
    hapcount: f64,
    /// The allele's frequency in the population: the called dosages' sum over their hapcounts'.
    frequency: f64,
}

impl Imputed {
    fn new(calls: &[Call], population: u8, allele: u8) -> Imputed {
        let present = || calls.iter().filter(|call| call.ploidy > 0);
        let in_population = |call| Some((dosage(call, population, allele)?, hapcount(call, population)));
        let called_alleles = || {
            present()
                .filter_map(|call| Some(call.copies(allele)?.into_iter().take(call.ploidy.into())))
                .flatten()
        };
        let frequency = ratio(present().filter_map(in_population))
            .or_else(|| ratio(called_alleles().map(|copies| (copies, 1.0))));
        let hapcount = ratio(present().map(|call| (hapcount(call, population), 1.0)));
        Imputed { hapcount: hapcount.unwrap_or(0.0), frequency: frequency.unwrap_or(0.0) }
    }
}

/// The sum of the first parts over that of the second, unless that is zero.
fn ratio(parts: impl Iterator<Item = (f32, f32)>) -> Option<f64> {
    let (above, below) =
        parts.fold((0.0, 0.0), |(above, below), (a, b)| (above + f64::from(a), below + f64::from(b)));
    (below > 0.0).then(|| above / below)
}
