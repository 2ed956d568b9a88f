//! Each window's posterior over pairs of ancestries, by either method.

use fearless_simd::{dispatch, prelude::*};

use crate::ancestry::chain::{Chain, Pass};
use crate::ancestry::history::{Assumptions, History, Parameters};
use crate::chromosome::Caller;
use crate::genotypes::{CallKind, Genotypes};
use crate::lanes::{LANES, Lanes, Vector, exp, level, ln, splat};
use crate::pairs::pairs;
use crate::published::Published;
use crate::shortlist::{Shortlist, by_window};

/// By window, the posterior over ordered pairs of places, in the working phase. A haploid person's second haplotype
/// repeats the first.
pub(crate) fn posteriors(
    caller: &Caller,
    chain: &Chain,
    genotypes: &Genotypes,
    people: &[Parameters],
    assumptions: &Assumptions,
) -> Vec<Lanes> {
    let n = chain.miscopying.sources.len();
    let mut posteriors = vec![[0.0; LANES]; chain.evidence.likelihoods.len()];
    chain.run(people, Pass::Posteriors(&mut posteriors));
    if let Caller::Published(published) = caller {
        let history = |person: &Parameters, side: usize| {
            let own = &person.parents[side % person.parents.len()];
            let given = assumptions.proportions.clone().filter(|_| !assumptions.separate_parents);
            History::new(own.generations, given.unwrap_or_else(|| own.proportions(n)).into_iter())
        };
        let parents = Vec::from_iter(people.iter().map(|person| [0, 1].map(|side| history(person, side))));
        let by_level = published.posteriors(&genotypes.words, chain.evidence.kinds, &parents);
        orient(published, chain, &by_level, &mut posteriors);
    }
    for lane in (0..LANES).filter(|&lane| chain.evidence.kinds[lane] == CallKind::Haploid) {
        for (index, list) in by_window(&chain.evidence.lists) {
            for (a, row) in posteriors[list.cells(index)].chunks_exact_mut(list.len()).enumerate() {
                row[a][lane] = row.iter_mut().map(|cell| std::mem::take(&mut cell[lane])).sum::<f32>();
            }
        }
    }
    posteriors
}

/// Replaces `ordered` with the published method's posteriors, keeping the odds between each pair's two orders.
fn orient(published: &Published, chain: &Chain, by_level: &[Lanes], ordered: &mut [Lanes]) {
    let n = chain.miscopying.sources.len();
    for (window, ours) in chain.windows.iter().zip(ordered.chunks_exact_mut(n * n)) {
        let theirs = &by_level[published.nearest_level(window.columns().start) * n * n..];
        for ((a, b), lane) in pairs(n).flat_map(|pair| (0..LANES).map(move |lane| (pair, lane))) {
            let (straight, crossed) = (a * n + b, b * n + a);
            let mut values = [theirs[straight][lane], theirs[crossed][lane]];
            if chain.evidence.kinds[lane] != CallKind::Haploid {
                let share =
                    (ours[straight][lane] + 1e-30) / (ours[straight][lane] + ours[crossed][lane] + 2e-30);
                values = [share, 1.0 - share].map(|share| share * (values[0] + values[1]));
            }
            (ours[straight][lane], ours[crossed][lane]) = values.into();
        }
    }
}

/// Raises the posterior of each unordered pair to `power`.
pub(crate) fn soften(posteriors: &mut [Lanes], lists: &[Shortlist], power: f32) {
    dispatch!(level(), simd => for (index, list) in by_window(lists) {
        let (n, table) = (list.len(), &mut posteriors[list.cells(index)]);
        let mut total = splat(simd, 0.0);
        for (a, b) in pairs(n) {
            let (straight, crossed) = (Vector::load_array(simd, table[a * n + b]), Vector::load_array(simd, table[b * n + a]));
            let both = if a == b { straight } else { straight + crossed };
            let (is_possible, both) = (both.simd_gt(0.0), both.clamp(1e-30, 1.0));
            let softened = is_possible.select(exp(ln(both) * power), splat(simd, 0.0));
            (table[a * n + b], table[b * n + a]) = ((straight * softened / both).into(), (crossed * softened / both).into());
            total += softened;
        }
        for cell in table {
            *cell = (Vector::load_array(simd, *cell) / total).into();
        }
    });
}
