//! The rows of ADMIXTURE's `.Q` and `.P` files: proportions with six decimals, between single spaces.

/// The three digits of each number below 1,000.
const DIGITS: [[u8; 3]; 1000] = {
    let (mut digits, mut n) = ([[0; 3]; 1000], 0);
    while n < 1000 {
        digits[n] = [b'0' + (n / 100) as u8, b'0' + (n / 10 % 10) as u8, b'0' + (n % 10) as u8];
        n += 1;
    }
    digits
};

/// Appends one row, with its newline. Values are from 0 to 1, or NaN.
pub fn push_row(text: &mut Vec<u8>, values: impl IntoIterator<Item = f64>) {
    for value in values {
        push_proportion(text, value);
        text.push(b' ');
    }
    text.pop();
    text.push(b'\n');
}

/// Appends a value from 0 to 1 with six decimals. `.P` holds millions, on which `write!` would take
/// longer than a pass of the fit.
#[inline]
pub fn push_proportion(text: &mut Vec<u8>, value: f64) {
    if value.is_nan() {
        return text.extend(b"NaN");
    }
    debug_assert!((0.0..=1.0).contains(&value));
    let millionths = ((value * 1e6 + 0.5) as u32).min(1_000_000) as usize;
    let ([a, b, c], [d, e, f]) = (DIGITS[millionths / 1000 % 1000], DIGITS[millionths % 1000]);
    text.extend_from_slice(&[b'0' + u8::from(millionths == 1_000_000), b'.', a, b, c, d, e, f]);
}

#[cfg(test)]
mod tests {
    #[test]
    fn rows_are_those_of_the_standard_formatter() {
        let values = [0.0, 1e-5, 0.123_456_4, 0.123_456_6, 0.999_999_7, 1.0];
        let mut text = Vec::new();
        super::push_row(&mut text, values);
        assert_eq!(
            String::from_utf8(text).unwrap(),
            values.map(|value| format!("{value:.6}")).join(" ") + "\n"
        );
    }
}
