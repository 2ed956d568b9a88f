use super::*;
use crate::model::Model;
use crate::pairs::pairs;
use crate::twin::{assert_close, at_every_level, dosage, sample};

#[test]
fn the_pooled_evidence_equals_its_twin() {
    let (reference, genotypes) = sample(1, &[9, 12, 6], 300);
    let (Model { mut calibration, chromosomes, settings }, _) =
        Model::build(vec![reference], &Settings::default(), None, &());
    (calibration.density, calibration.ld_scale) = (105.0, 1.0);
    calibration.groups = vec![vec![1], vec![0, 2]];
    (calibration.working_offsets, calibration.true_offsets) = (vec![0.1, -0.2, 0.0], vec![0.3, 0.0, -0.1]);
    let (measurer, chromosome) = (
        Measurer { chromosomes: &chromosomes, calibration: &calibration, settings: &settings },
        &chromosomes[0],
    );
    let kinds = [CallKind::Phased, CallKind::Unphased, CallKind::Haploid, CallKind::PseudoHaploid];
    let person = |lane: usize| {
        let reading = Reading { genotypes: &genotypes, lane, doubt: Doubt::default().on(kinds[lane % 4]) };
        Person { kind: kinds[lane % 4], reading, hidden: Vec::new() }
    };
    let copied = measurer.copy(chromosome, &Vec::from_iter((0..LANES).map(person)));
    assert!(copied.people[1].graph_share > 0.0 && copied.people[1].density_factor < 1.0);
    let graph_logs = Vec::from_iter((0..3 * chromosome.windows.len()).map(|at| [-((at % 7) as f32); LANES]));
    at_every_level(|| {
        let ours = dispatch!(level(), simd => pool(simd, &measurer, chromosome, &genotypes.words, copied.clone(), &|_, _| graph_logs.clone()));
        for (lane, person) in copied.people.iter().enumerate().take(4) {
            let [beta, gamma, mix] = [person.weight, person.graph_share, person.independence].map(f64::from);
            for (index, window) in chromosome.windows.iter().enumerate() {
                let called =
                    window.columns().filter_map(|column| dosage(&genotypes.words, lane, column)).count()
                        as f64;
                let log = |side: usize, a: usize| {
                    let [working, given] =
                        [calibration.working_offsets[a], calibration.true_offsets[a]].map(f64::from);
                    let offset = (working + mix * (given - working)) * called / window.columns().len() as f64;
                    f64::from(side < person.n_single)
                        * (f64::from(copied.logs[side][3 * index + a][lane]) + offset)
                };
                let single = |side: usize, a: usize| {
                    let mean = if a == 1 { log(side, 1) } else { (log(side, 0) + log(side, 2)) / 2.0 };
                    beta * (1.0 - gamma) * mean + f64::from(calibration.weight_within) * (log(side, a) - mean)
                };
                let pair = |a: usize, b: usize| {
                    let graphs = graph_logs[3 * index + usize::from(a != 1) + usize::from(b != 1)][lane];
                    let both = copied.pair_logs
                        [6 * index + pairs(3).position(|pair| pair == (a.min(b), a.max(b))).unwrap()];
                    beta * (gamma * f64::from(graphs) + f64::from(both[lane])) + single(0, a) + single(1, b)
                };
                let logs = Vec::from_iter((0..9).map(|at| pair(at / 3, at % 3)));
                let best = logs.iter().copied().fold(f64::MIN, f64::max);
                for (at, log) in logs.into_iter().enumerate() {
                    let stored =
                        dispatch!(level(), simd => ours.likelihoods[9 * index + at].load(simd)[lane]);
                    assert_close(stored, ((log - best) * f64::from(person.density_factor)).exp(), 1e-8);
                }
            }
        }
    });
}
