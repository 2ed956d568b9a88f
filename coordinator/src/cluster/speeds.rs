//! How fast each worker's threads are, from the time that it has been busy and the blocks that it did meanwhile.

/// The first review comes after so many busy seconds,
const FIRST_REVIEW_SECONDS: f64 = 0.5;
/// and the spans double up to this, since a review waits for the tasks in flight.
const MAX_REVIEW_SECONDS: f64 = 240.0;
/// Blocks are moved for this share of the time of a pass,
const LEAST_GAIN: f64 = 0.1;
/// and for more in a short span, which a stall of about so many seconds could have caused.
const STALL_SECONDS: f64 = 0.25;
/// A thread counts as at least this fast, so that its worker keeps enough work to be measured again.
const LEAST_SPEED: f64 = 1.0 / 16.0;

/// The busy seconds over which speeds are measured.
#[derive(Clone, Copy)]
pub(super) struct Span(pub f64);

impl Span {
    pub const FIRST: Self = Self(FIRST_REVIEW_SECONDS);

    pub fn next(self) -> Self {
        Self((2.0 * self.0).min(MAX_REVIEW_SECONDS))
    }

    /// The speedup for which blocks are moved.
    pub fn least_speedup(self) -> f64 {
        1.0 + LEAST_GAIN + STALL_SECONDS / self.0
    }
}

/// One worker in a span.
pub(super) struct Timing {
    /// What its busiest thread did: blocks, or parts of a file.
    pub work: f64,
    pub busy_seconds: f64,
    /// What its speed was taken to be.
    pub speed: f64,
}

/// The speed of one thread of each worker, against the median's. One that had no work tends back to 1.
pub(super) fn relative(timings: &[Timing]) -> Vec<f64> {
    let rate = |timing: &Timing| Some(timing.work / timing.busy_seconds).filter(|rate| rate.is_normal());
    let mut rates: Vec<f64> = timings.iter().filter_map(rate).collect();
    rates.sort_by(f64::total_cmp);
    let speed = |timing: &Timing| match rate(timing) {
        Some(rate) => (rate / rates[rates.len() / 2]).clamp(LEAST_SPEED, 1.0 / LEAST_SPEED),
        None => timing.speed.sqrt(),
    };
    timings.iter().map(speed).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn speeds_are_against_the_median_and_an_idle_worker_recovers() {
        let timing = |(blocks, busy_seconds, speed)| Timing { work: f64::from(blocks), busy_seconds, speed };
        let timings = [(80, 1.0, 1.0), (40, 0.5, 0.5), (20, 1.0, 1.0), (1, 9.0, 1.0), (0, 0.0, 0.25)];
        assert_eq!(relative(&timings.map(timing)), [1.0, 1.0, 0.25, LEAST_SPEED, 0.5]);
    }
}
