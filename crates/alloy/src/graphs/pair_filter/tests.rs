use super::*;
use crate::pairs::pairs;
use crate::reference::{bundles::Bundles, panel::Panel};
use crate::twin::{assert_close, dosage, leaving, normalise, sample};

/// Each window's log-likelihood in one direction, by a sum over pairs of edges and then over pairs of jumps.
fn plain_filter(
    filter: &PairFilter,
    direction: Direction,
    pair: [usize; 2],
    windows: &[Window],
    likelihood: impl Fn(usize, [u8; 2]) -> f64,
) -> Vec<f64> {
    let [first, second] = pair.map(|group| &filter.graphs[direction as usize][group]);
    let (mut logs, mut table) = (vec![0.0; windows.len()], vec![1.0]);
    for level in 0..windows.len() {
        let index = direction.nth(level, windows.len());
        let (n_sources, priors) =
            (second.priors(level).len(), [first, second].map(|graph| graph.priors(level + 1)));
        let width = priors[1].len();
        let mut moved = vec![0.0; priors[0].len() * width];
        for (a, b) in first.edges(level).iter().flat_map(|a| second.edges(level).iter().map(move |b| (a, b)))
        {
            let emission: f64 = (filter.levels.markers(index).iter().enumerate())
                .map(|(bit, marker)| {
                    likelihood(marker.column as usize, [a, b].map(|edge| edge.alleles >> bit & 1))
                })
                .product();
            moved[a.target as usize * width + b.target as usize] += table
                [a.source as usize * n_sources + b.source as usize]
                * f64::from(a.probability * b.probability)
                * emission;
        }
        logs[index] = normalise(&mut moved).ln();
        let next = direction.nth((level + 1).min(windows.len() - 1), windows.len());
        let escape = leaving(filter.escape_rate, direction.step_into(windows, next));
        let chance = |side: usize, from, to: usize| {
            escape * f64::from(priors[side][to]) + (1.0 - escape) * f64::from(from == to)
        };
        let arriving = |to: usize| -> f64 {
            let from = moved.iter().enumerate();
            from.map(|(from, value)| {
                value * chance(0, from / width, to / width) * chance(1, from % width, to % width)
            })
            .sum()
        };
        table = (0..moved.len()).map(arriving).collect();
    }
    logs
}

#[test]
fn the_filter_equals_its_twin() {
    crate::twin::at_every_level(|| {
        let (reference, genotypes) = sample(1, &[12, 9, 15], 200);
        let settings = Settings { graph_nodes: 5, ..Settings::default() };
        let panel = &Panel::new(&reference);
        let windows = crate::reference::windows::cut(&reference.cm, &reference.sites, 0.05, &[]);
        let source = Source {
            panel,
            windows: &windows,
            bundles: &Bundles::new(panel, &windows),
            error_rate: 0.001,
            ld_scale: 1.0,
        };
        let filter =
            PairFilter::build(&source, &Frequencies::new(&reference), &[vec![0], vec![1, 2]], &settings);
        let (ours, frequencies) = (
            filter.log_likelihoods(
                &windows,
                &genotypes.words,
                &(0..windows.len()),
                &Vec::from_iter(pairs(2)),
            ),
            Frequencies::new(&reference),
        );
        for lane in [0, 7, 15] {
            let likelihood = |column: usize, spelled: [u8; 2]| {
                let frequency = f64::from(frequencies.mean(column));
                let [p, q] = spelled.map(|x| {
                    f64::from(x) + 0.001 * (1.0 - 2.0 * f64::from(x)) + 0.04 * (frequency - f64::from(x))
                });
                let genotypes_given = [(1.0 - p) * (1.0 - q), p + q - 2.0 * p * q, p * q];
                dosage(&genotypes.words, lane, column).map_or(1.0, |called| genotypes_given[called])
            };
            for (nth, (a, b)) in pairs(2).enumerate() {
                let [forward, backward] =
                    Direction::BOTH.map(|way| plain_filter(&filter, way, [a, b], &windows, likelihood));
                for (index, ours) in ours.chunks(3).enumerate() {
                    assert_close(ours[nth][lane], (forward[index] + backward[index]) / 2.0, 1e-4);
                }
            }
        }
    });
}
