//! Which calls a task sees, so that some can be hidden from a fit and scored afterwards.

use std::sync::Arc;

use parking_lot::Mutex;
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};
use serde::{Deserialize, Serialize};

use super::block::{Calls, MISSING, WORDS};

const N_PATTERNS: usize = 1021;

/// A share of the calls. Each call draws a number in [0, 1) from the seed and its place alone.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fold {
    /// The seed of the draws. Folds of one seed with separate ranges share no call.
    pub seed: u64,
    /// The lowest draw in the fold.
    pub from: f32,
    /// The first draw past it.
    pub to: f32,
}

/// The calls that count in a task.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum CallSubset {
    /// Every call.
    All,
    /// All but the fold: for fitting.
    Without(Fold),
    /// The fold alone: for scoring.
    Only(Fold),
}

/// Random-looking bits, at the cost of two multiplications.
#[inline(always)]
pub(crate) fn scramble(key: u64) -> u32 {
    let spread = key.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((spread ^ spread >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93) >> 32) as u32
}

/// The masks that have been drawn.
#[derive(Default)]
pub struct Masks(Mutex<Vec<(CallSubset, Arc<HoldoutMask>)>>);

impl Masks {
    pub fn of(&self, calls: CallSubset) -> Arc<HoldoutMask> {
        let mut masks = self.0.lock();
        let place = masks.iter().position(|(known, _)| *known == calls).unwrap_or_else(|| {
            masks.push((calls, Arc::new(HoldoutMask::new(calls))));
            masks.len() - 1
        });
        Arc::clone(&masks[place].1)
    }
}

/// Turns the calls that do not count into missing ones, with a table of random patterns.
pub struct HoldoutMask {
    patterns: Vec<Calls>,
}

impl HoldoutMask {
    /// Draws the patterns.
    pub fn new(calls: CallSubset) -> Self {
        let (fold, hide_fold) = match calls {
            CallSubset::All => return Self { patterns: vec![Calls([0; WORDS])] },
            CallSubset::Without(fold) => (fold, true),
            CallSubset::Only(fold) => (fold, false),
        };
        let mut rng = ChaCha8Rng::seed_from_u64(fold.seed);
        let mut word = || {
            (0..16).fold(0, |word, _| {
                let hidden = (fold.from..fold.to).contains(&rng.random::<f32>()) == hide_fold;
                word << 2 | if hidden { MISSING } else { 0 }
            })
        };
        Self { patterns: (0..N_PATTERNS).map(|_| Calls(std::array::from_fn(|_| word()))).collect() }
    }

    #[inline(always)]
    pub(crate) fn hides_nothing(&self) -> bool {
        self.patterns.len() == 1
    }

    #[inline(always)]
    pub(crate) fn apply(&self, calls: &Calls, block: u32, row: usize) -> Calls {
        let hash = u64::from(scramble(u64::from(block) << 32 | row as u64));
        let mut masked = self.patterns[((hash * self.patterns.len() as u64) >> 32) as usize];
        for (masked, word) in masked.0.iter_mut().zip(calls.0) {
            *masked |= word;
        }
        masked
    }
}
