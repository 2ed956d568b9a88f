//! Each window's posteriors: over unordered pairs, and for each haplotype in RFMix's `.fb.tsv`.

use std::io::Write;

use alloy::Probability;
use formats::cell::text_cell;

use crate::{Stripe, Window, text::Text};

/// Appends a tab and a probability with five decimals.
#[inline]
fn push_probability(text: &mut Vec<u8>, probability: Probability) {
    let most = u64::from(Probability::MAX);
    let units = ((u64::from(probability) * 100_000 + most / 2) / most) as u32;
    let digit = |power: u32| b'0' + (units / 10u32.pow(power) % 10) as u8;
    text.extend([b'\t', digit(5), b'.', digit(4), digit(3), digit(2), digit(1), digit(0)]);
}

/// A row for each window and person.
pub(crate) fn push_pairs(stripe: &Stripe, text: &mut Text) {
    let people =
        Vec::from_iter(stripe.people.iter().zip(stripe.ids.lines()).filter(|(seat, _)| seat.ploidy > 0));
    for Window { index, bp: [start, end], markers, .. } in &stripe.windows {
        let place = format!("\t{}\t{start}\t{end}\t{}", text_cell(&stripe.chromosome), markers.len());
        for &(&seat, id) in &people {
            text.plain.extend_from_slice(id.as_bytes());
            text.plain.extend_from_slice(place.as_bytes());
            stripe.pairs(seat, *index).for_each(|probability| push_probability(&mut text.plain, probability));
            text.end_row();
        }
    }
}

/// A row for the first marker of each window.
pub(crate) fn push_marginals(stripe: &Stripe, text: &mut Text) {
    for Window { index, bp: [start, _], cm, markers } in &stripe.windows {
        _ = write!(text.plain, "{}\t{start}\t{cm:.5}\t{}", stripe.chromosome, markers.start);
        for &seat in &stripe.people {
            stripe
                .marginals(seat, *index)
                .for_each(|probability| push_probability(&mut text.plain, probability));
        }
        text.end_row();
    }
}
