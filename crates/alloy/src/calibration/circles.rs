//! Learning from many populations, in time that is linear in their number.
//!
//! What is learned of a population concerns those that it may be taken for. The populations are therefore parted into
//! *circles* of the most similar, each is learned from as if it were the whole reference, and the results are joined.

use rayon::prelude::*;

use super::closeness::{groups, normalised};
use super::{Calibration, Calibrator, Confusion, Leakage, Learned, ld_scales};
use crate::ancestry::chain::Miscopying;
use crate::chromosome::Chromosome;
use crate::copying::haploid::Affinity;
use crate::lanes::LANES;
use crate::pairs::pairs;
use crate::settings::Settings;
use crate::statistics::median;
use crate::tuning;

/// Some populations, and what was learned from them alone.
type Part<'a> = (&'a [usize], Learned);

/// `None` if one circle has everyone, or if some circle's haplotypes are not worth copying.
pub(super) fn learn(whole: &Calibrator, fsts: &[Vec<f32>], settings: &Settings) -> Option<Learned> {
    let circles = Some(circles(fsts)).filter(|circles| circles.len() > 1)?;
    let only = |circle: &Vec<usize>| whole.chromosomes.iter().map(|one| one.only(circle)).collect();
    let chromosomes: Vec<Vec<Chromosome>> = circles.par_iter().map(only).collect();
    // Matches end at the whole panel's rate in each circle, whatever the sizes of its own.
    let rate = |calibrator: &Calibrator| calibrator.chromosomes[0].source(0.0, 1.0).panel_switch_rate();
    let calibrator = |nth: usize, ld_scale: f32| {
        let part = Calibrator::new(&chromosomes[nth], whole.error_rate);
        // One batch holds them all.
        let n_few = (LANES / part.n).clamp(tuning::FEWEST_HELD_OUT, tuning::FEW_HELD_OUT);
        Calibrator { ld_scale: ld_scale * rate(whole) / rate(&part), n_few, ..part }
    };
    let stride = (whole.n / tuning::LD_SCALE_PEOPLE).max(1);
    let scales = |nth: usize| {
        let part = calibrator(nth, 1.0);
        ld_scales(&part, &part.hold_out(|place| usize::from((nth + place).is_multiple_of(stride))))
    };
    let ld_scale = median((0..circles.len()).into_par_iter().flat_map_iter(scales).collect());
    let part = |nth: usize| {
        let circle = &circles[nth][..];
        let within = Vec::from_iter(circle.iter().map(|&a| circle.iter().map(|&b| fsts[a][b]).collect()));
        (circle, calibrator(nth, ld_scale).learn(&within, settings))
    };
    let parts: Vec<Part> = (0..circles.len()).into_par_iter().map(part).collect();
    parts.iter().all(|(_, part)| part.calibration.uses_haplotypes()).then(|| join(&parts, fsts, ld_scale))
}

/// Close populations share a circle however many they are. Circles then join, the most similar first, while they stay
/// small. Whoever is left alone joins their nearest.
fn circles(fsts: &[Vec<f32>]) -> Vec<Vec<usize>> {
    let mut circles = groups(fsts.len(), |a, b| fsts[a][b] < tuning::CLOSE_FST);
    let mut nearest = Vec::from_iter(pairs(fsts.len()));
    nearest.sort_by(|&(a, b), &(c, d)| fsts[a][b].total_cmp(&fsts[c][d]));
    let least = |own: usize| {
        (0..fsts.len()).filter(|&other| other != own).map(|other| fsts[own][other]).fold(1.0, f32::min)
    };
    let least = Vec::from_iter((0..fsts.len()).map(|own| least(own).max(tuning::CLOSE_FST)));
    for (is_last, &(a, b)) in
        [false, true].into_iter().flat_map(|is_last| nearest.iter().map(move |pair| (is_last, pair)))
    {
        let are_alike = fsts[a][b] < tuning::CIRCLE_REACH * least[a].min(least[b]);
        let [a, b] = [a, b].map(|one| circles.iter().take_while(|circle| !circle.contains(&one)).count());
        let sizes = [circles[a].len(), circles[b].len()];
        let may_join = if is_last {
            sizes.contains(&1)
        } else {
            are_alike && sizes[0] + sizes[1] <= tuning::CIRCLE_SIZE
        };
        if a != b && may_join {
            let later = circles.remove(a.max(b));
            circles[a.min(b)].extend(later);
        }
    }
    circles.iter_mut().for_each(|circle| circle.sort_unstable());
    circles
}

/// Each population's value, from those of each circle.
fn by_population<T>(parts: &[Part], value: impl Fn(&Part, usize) -> T) -> Vec<T> {
    let places = parts.iter().flat_map(|part| (0..part.0.len()).map(move |place| (part, place)));
    let mut places = Vec::from_iter(places);
    places.sort_by_key(|&(part, place)| part.0[place]);
    places.into_iter().map(|(part, place)| value(part, place)).collect()
}

/// The `values` of a circle among `n` populations, with zero for the others.
fn widened<T: Copy + Default>(n: usize, circle: &[usize], values: &[T]) -> Vec<T> {
    let mut all = vec![T::default(); n];
    circle.iter().zip(values).for_each(|(&population, &value)| all[population] = value);
    all
}

fn join(parts: &[Part], fsts: &[Vec<f32>], ld_scale: f32) -> Learned {
    let n = fsts.len();
    let each = |value: &dyn Fn(&Calibration, usize) -> f32| {
        by_population(parts, |(_, part), place| value(&part.calibration, place))
    };
    let mean =
        |value: &dyn Fn(&Calibration) -> f32| each(&|part, _| value(part)).iter().sum::<f32>() / n as f32;
    let affinities = by_population(parts, |(circle, part), place| {
        let own = &part.calibration.affinities[place];
        Affinity { own: circle[place], shares: widened(n, circle, &own.shares), ..*own }
    });
    let groups = parts.iter().flat_map(|(circle, part)| {
        part.calibration.groups.iter().map(|group| Vec::from_iter(group.iter().map(|&place| circle[place])))
    });
    let leaks = by_population(parts, |(circle, part), place| match part.calibration.leakage.0.get(place) {
        Some(leaks) => widened(n, circle, leaks),
        None => widened(n, &[circle[place]], &[1.0]),
    });
    let has_close = |part: &Calibration| f32::from(part.groups.len() < part.affinities.len());
    let close_share = mean(&has_close);
    // Miscopying reaches beyond a circle, where nobody was held out to show how often.
    let sources = |own: usize| {
        let likeness =
            |other: usize| f32::from(other != own) / fsts[own][other].max(tuning::LEAST_SOURCE_FST).powi(2);
        normalised((0..n).map(likeness))
    };
    let calibration = Calibration {
        ld_scale,
        density: mean(&|part| part.density),
        affinities,
        groups: groups.collect(),
        working_offsets: each(&|part, place| part.working_offsets[place]),
        true_offsets: each(&|part, place| part.true_offsets[place]),
        true_discordance: mean(&|part| part.true_discordance),
        miscopying: Miscopying {
            share: mean(&|part| part.miscopying.share) * tuning::MISCOPY_BEYOND_CIRCLE,
            rate: mean(&|part| part.miscopying.rate),
            sources: (0..n).map(sources).collect(),
        },
        leakage: if close_share > 0.0 { Leakage(leaks) } else { Leakage::default() },
        power: if close_share > 0.0 { mean(&|part| part.power * has_close(part)) / close_share } else { 1.0 },
        ..parts[0].1.calibration
    };
    let confusion = |(nth, &Confusion { cm, .. }): (usize, &Confusion)| Confusion {
        cm,
        shares: by_population(parts, |(circle, part), place| {
            widened(n, circle, &part.confusions[nth].shares[place])
        }),
    };
    let Learned { settings, confusions, .. } = &parts[0].1;
    Learned {
        settings: settings.clone(),
        calibration,
        confusions: confusions.iter().enumerate().map(confusion).collect(),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn close_populations_stay_together_and_nobody_is_alone() {
        let places = [0.0, 0.01, 0.02, 0.03, 0.04, 0.05, 0.3, 0.35, 0.4, 0.45, 0.7, 0.75, 0.11f32];
        let fsts = places.map(|a| places.map(|b| (a - b).abs()).to_vec());
        assert_eq!(super::circles(&fsts), [vec![0, 1, 2, 3, 4, 5, 12], vec![6, 7, 8, 9], vec![10, 11]]);
    }
}
