//! The memory that a fit's diagnostics and files take, from their sizes alone.

use coordinator::memory::Outputs;
use diagnostics::Plan;
use dystruct::{Design, Settings};

/// Besides the calls, the diagnostics hold up to about this much for each pair of samples: the PCA's matrices, or
/// the residual correlations of one K.
const BYTES_PER_PAIR: usize = 18;
/// Those matrices have at most about so many samples.
const MATRIX_SAMPLES: usize = 450;
/// The files of one K's figures wait in memory until all are drawn.
const FILE_BYTES_PER_K: usize = 2 << 20;

/// `plan` is absent if there are no diagnostics.
pub fn outputs(plan: Option<&Plan>, design: &Design, settings: &Settings, with_variances: bool) -> Outputs {
    let n_ks = settings.ks.len();
    let k = settings.ks.last().copied().unwrap_or(1);
    let at_end = n_ks * FILE_BYTES_PER_K;
    let Some(plan) = plan else {
        return Outputs { with_variances, n_figures: 1 + 2 * n_ks, at_end, ..Outputs::default() };
    };
    let (n_samples, n_loci) = (plan.samples.len(), plan.loci.len());
    let matrices = BYTES_PER_PAIR * n_samples.min(MATRIX_SAMPLES).pow(2);
    let n_kept = (plan.share_for_residuals() * n_loci as f64) as usize;
    let per_locus = design.row_order.n_times() * k * size_of::<f32>();
    Outputs {
        before_fits: n_loci * (n_samples * 3 / 8 + 16) + 2 * matrices,
        held: n_kept * n_samples / 4 + 100 * plan.cohort.len() + n_ks * matrices,
        after_each_fit: n_kept * per_locus,
        with_variances,
        n_figures: 3 + 4 * n_ks,
        at_end: at_end + n_ks * matrices,
    }
}
