//! Principal components for the starts, and how many loci the starts of each K need.

use super::job::Job;
use crate::{
    backend::Error,
    estimate::axes::PrincipalAxes,
    kernel::block::BLOCK_LOCI,
    model::loci::Loci,
    tuning::{self, CLEAR_STRENGTH, REAL_STRENGTH},
};

/// The axes, and the loci that they were found on.
pub(super) struct PcaStart {
    pub axes: PrincipalAxes,
    base: Loci,
    /// The strengths on the base loci.
    base_strengths: Vec<f64>,
    n_loci: usize,
    n_for_spares: usize,
}

impl PcaStart {
    /// Finds the axes on a few loci, and again on all if some K needs an axis that is not clear there.
    pub fn new(job: &Job) -> Result<Self, Error> {
        let (n_rows, n_loci) = (job.design.row_order.n_rows(), job.design.n_loci);
        let max_k = job.settings.ks.iter().copied().max().unwrap_or(1);
        let (fewest, most) = tuning::SCREENING_LOCI.into_inner();
        let base = Loci::spread(
            n_loci,
            (tuning::SCREENING_CALLS / n_rows).clamp(fewest, most).max(BLOCK_LOCI * max_k),
        );
        let n_for_spares = (tuning::SPARE_SCREENING * tuning::SCREENING_CALLS / n_rows).min(most);
        let mut axes =
            PrincipalAxes::random(&job.design.alleles, max_k - 1 + tuning::SPARE_AXES, job.settings.seed);
        let refine = |axes: &mut PrincipalAxes, loci: &Loci, shift: f64| {
            let sums = job.backend.ask(axes.task(job.settings.training_calls()), &loci.blocks);
            sums.map(|sums| axes.refine(&sums, loci.count, shift))
        };
        for _ in 0..2 {
            (0..tuning::FIRST_AXIS_ITERATIONS / 2).try_for_each(|_| refine(&mut axes, &base, 0.0))?;
            // A panel is only spread by them. Starts use the weaker axes too.
            if job.uses_moments()
                && axes.strengths.iter().take(max_k - 1).all(|&strength| strength > tuning::PLAIN_STRENGTH)
            {
                break;
            }
        }
        let base_strengths = axes.strengths.clone();
        if base_strengths.iter().take(max_k - 1).any(|&strength| strength < CLEAR_STRENGTH) {
            for iteration in 1..=*tuning::AXIS_ITERATIONS.end() {
                let before = axes.strengths.clone();
                refine(&mut axes, &job.all_loci, tuning::AXIS_SHIFT)?;
                let is_growing = |(&now, before): (&f64, f64)| {
                    now > REAL_STRENGTH && now - before > tuning::SETTLED_STRENGTH * now
                };
                let is_settled = !axes.strengths.iter().zip(before).take(max_k).any(is_growing);
                if is_settled && tuning::AXIS_ITERATIONS.contains(&iteration) {
                    break;
                }
            }
        }
        tracing::debug!(?base_strengths, strengths = ?axes.strengths, "principal components");
        Ok(Self { axes, base, base_strengths, n_loci, n_for_spares })
    }

    /// Whether K − 1 axes are more than stand out from the noise, which `linkage` multiplies.
    pub fn has_spare_components(&self, k: usize, linkage: f64) -> bool {
        self.axes.strengths.iter().take(k - 1).any(|&strength| strength < linkage)
    }

    /// The strength of the last axis that `k` components follow, over that of the next or of the noise.
    pub fn gap(&self, k: usize) -> f64 {
        let strength = |axis: usize| self.axes.strengths.get(axis).map_or(1.0, |strength| strength.max(1.0));
        k.checked_sub(2).map_or(f64::INFINITY, |last| strength(last) / strength(last + 1))
    }

    /// The loci on which the weakest real axis among the first K − 1 is clear.
    pub fn loci_for(&self, k: usize) -> Loci {
        let strengths = self.axes.strengths.iter().zip(&self.base_strengths).take(k - 1);
        let unclear =
            strengths.filter(|&(&on_all, &on_base)| on_base < CLEAR_STRENGTH && on_all > REAL_STRENGTH);
        // An axis gains on the noise as the square root of the loci, or faster.
        let wanted = unclear
            .map(|(on_all, _)| (self.n_loci as f64 * (CLEAR_STRENGTH / on_all).powi(2)) as usize)
            .chain(self.has_spare_components(k, 1.0).then_some(self.n_for_spares))
            .max();
        wanted
            .filter(|&wanted| wanted > self.base.count)
            .map_or(self.base.clone(), |wanted| Loci::spread(self.n_loci, wanted))
    }
}
