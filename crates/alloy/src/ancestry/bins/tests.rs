use super::*;
use crate::ancestry::chain::Chain;
use crate::ancestry::fit::fit_people;
use crate::ancestry::history::{Assumptions, GeneFlow};
use crate::doubt::Doubt;
use crate::lanes::{LANES, Lanes};
use crate::measure::Measurer;
use crate::model::Model;
use crate::settings::Settings;
use crate::twin::{assert_close, at_every_level, sample};

fn measured(sizes: &[usize], n_columns: usize) -> (Model, Evidence) {
    let (reference, genotypes) = sample(1, sizes, n_columns);
    let (model, _) = Model::build(vec![reference], &Settings::default(), None, &());
    let Model { chromosomes, calibration, settings } = &model;
    let (measurer, batch) = (Measurer { chromosomes, calibration, settings }, [genotypes]);
    let evidence = measurer.measure(&batch, &[Doubt::default(); LANES], &vec![Vec::new(); LANES]).remove(0);
    (model, evidence)
}

#[test]
fn bins_equal_their_twin() {
    let ((model, fine), lane) = (measured(&[9, 12, 6], 300), 2);
    let windows = &model.chromosomes[0].windows;
    let bins = cut(windows, &fine.lists[0], 0.1);
    assert!(bins.iter().flat_map(Range::clone).eq(0..windows.len()) && bins.len() < windows.len() / 2);
    let likelihood = |one: &Likelihoods| f64::from(dispatch!(level(), simd => one.load(simd)[lane]));
    // The crossovers between unlike ancestries, and the switch errors, that are expected in all.
    let totals = |windows: &[Window], evidence: &Evidence| {
        let changes = |(factors, window): (&[Factors], &Window)| {
            let [a, b, c] =
                [0, 1, 2].map(|place| dispatch!(level(), simd => factors[place].load(simd)[lane]));
            (a * b + a * c + b * c) * window.step.max(tuning::LEAST_STEP_CM)
        };
        let swaps = evidence.swap_odds.iter().map(|odds: &Lanes| odds[lane]);
        [evidence.breaks[1].chunks(3).zip(windows).map(changes).sum::<f32>(), swaps.sum()]
    };
    at_every_level(|| {
        let (joined, coarse) = binned(windows, &fine, 0.1);
        for (bin, ours) in bins.iter().zip(coarse.likelihoods.chunks(9)) {
            let product = |cell: usize| {
                bin.clone().map(|at| likelihood(&fine.likelihoods[9 * at + cell])).product::<f64>()
            };
            let best = (0..9).map(product).fold(0.0, f64::max);
            (0..9).for_each(|cell| assert_close(likelihood(&ours[cell]) as f32, product(cell) / best, 1e-8));
        }
        for (ours, twin) in totals(&joined, &coarse).into_iter().zip(totals(windows, &fine)) {
            assert_close(ours, twin.into(), 0.0);
        }
    });
}

#[test]
fn histories_are_those_of_the_windows() {
    let (model, fine) = measured(&[20, 20], 6000);
    let fit = |windows: &[Window], evidence: &Evidence| {
        let chain = Chain {
            windows,
            evidence,
            miscopying: &model.calibration.miscopying,
            gene_flow: GeneFlow::Pulse,
        };
        fit_people(&[chain], &Assumptions::default())
    };
    let windows = &model.chromosomes[0].windows;
    let (joined, coarse) = binned(windows, &fine, tuning::BIN_CM);
    assert!(3 * joined.len() < 2 * windows.len());
    for (ours, exact) in fit(&joined, &coarse).iter().zip(fit(windows, &fine)) {
        let [ours, exact] = [ours, &exact].map(|fit| &fit.parents[0].history);
        assert!((ours.generations / exact.generations).ln().abs() < 0.15, "{ours:?} and {exact:?}");
        assert!((ours.shares[0] - exact.shares[0]).abs() < 0.02, "{ours:?} and {exact:?}");
    }
}
