//! Numbers in the tables that have millions of them, on which `write!` would take most of the time.

use std::fmt::Write;

/// Appends a tab and a whole number.
pub fn push_whole(text: &mut String, value: impl itoa::Integer) {
    text.push('\t');
    text.push_str(itoa::Buffer::new().format(value));
}

/// Appends a tab and what `{value:.decimals$}` gives.
pub fn push_fixed(text: &mut String, value: f64, decimals: usize) {
    let scale = 10u64.pow(decimals as u32);
    let scaled = value * scale as f64;
    let units = (scaled + 0.5) as u64;
    // Near a tie, the rounding of the product could decide the last digit.
    if value.is_sign_positive() && decimals > 0 && scaled < 1e12 && (scaled - units as f64).abs() < 0.499 {
        push_whole(text, units / scale);
        text.push('.');
        text.push_str(&itoa::Buffer::new().format(scale + units % scale)[1..]);
    } else {
        _ = write!(text, "\t{value:.decimals$}");
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

    use super::*;

    #[test]
    fn the_digits_are_the_standard_library_s() {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        let odd = [0.0, -0.0, -0.3, 0.999_999_9, 0.125, 1e15, f64::NAN, f64::INFINITY];
        // A map's positions have few decimals, and so many ties.
        let values = (0..20_000).map(|_| f64::from(rng.random_range(0..300_000_000)) / 1e6).chain(odd);
        for (value, decimals) in values.flat_map(|value| [0, 2, 5, 6].map(|decimals| (value, decimals))) {
            let mut text = String::new();
            push_fixed(&mut text, value, decimals);
            assert_eq!(text, format!("\t{value:.decimals$}"));
        }
    }
}
