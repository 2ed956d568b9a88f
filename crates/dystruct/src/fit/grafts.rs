//! Improves the best start where components rest on a few samples.
//!
//! Such a component's frequencies are those samples' own alleles, so nobody else can come near it, though it might gain by taking
//! their whole population, or a second family. A *graft* gives it some more samples outright, and is then fitted as a start is.

use std::{collections::BTreeSet, ops::Range};

use super::{job::Job, solution::Solution, whole_start};
use crate::{
    backend::Error,
    model::{loci::Loci, rows::Row},
    simplex::keep_inside,
    tuning,
};

/// The rows whose share of component `j` is in a `range`.
fn rows_with(solution: &Solution, j: usize, range: Range<f64>) -> Vec<usize> {
    let shares = solution.ancestry.iter().skip(j).step_by(solution.k()).enumerate();
    shares.filter(|(_, share)| range.contains(share)).map(|(row, _)| row).collect()
}

/// The components that are the larger part of only a few rows, each with those rows.
fn families(solution: &Solution) -> impl Iterator<Item = (usize, Vec<usize>)> {
    let core = |j| (j, rows_with(solution, j, 0.5..f64::MAX));
    (0..solution.k()).map(core).filter(|(_, rows)| (1..=tuning::MAX_GRAFT_ROWS).contains(&rows.len()))
}

/// Each small component of `best` with its fringe, and with each of the `known` families that none holds, by how much they have of
/// it already.
fn grafts(best: &Solution, known: &BTreeSet<Vec<usize>>) -> Vec<(usize, Vec<usize>)> {
    let (k, own) = (best.k(), Vec::from_iter(families(best)));
    let is_free = |rows: &&Vec<usize>| rows.iter().all(|row| own.iter().all(|(_, held)| !held.contains(row)));
    let with_each = |rows: &Vec<usize>| Vec::from_iter(own.iter().map(|&(j, _)| (j, rows.clone())));
    let affinity = |(j, rows): &(usize, Vec<usize>)| {
        rows.iter().map(|row| best.ancestry[row * k + j]).sum::<f64>() / rows.len() as f64
    };
    let mut grafts = Vec::from_iter(known.iter().filter(is_free).flat_map(with_each));
    grafts.extend(own.iter().map(|&(j, _)| (j, rows_with(best, j, tuning::FRINGE_SHARE..0.5))));
    grafts.retain(|graft| !graft.1.is_empty() && affinity(graft) > tuning::MIN_GRAFT_AFFINITY);
    grafts.sort_by(|a, b| affinity(b).total_cmp(&affinity(a)));
    grafts
}

/// Tries the likeliest grafts on the screening `loci`, and moves the start at `best` to any that gains.
pub(super) fn improve(
    job: &Job,
    (starts, best): (&mut [Solution], usize),
    related: &[[Row; 2]],
    loci: &Loci,
) -> Result<(), Error> {
    let mut known = BTreeSet::from_iter(starts.iter().flat_map(families).map(|(_, rows)| rows));
    known.extend(related.iter().map(|pair| pair.map(|row| row.0).into()));
    let (best, mut tried, width) = (&mut starts[best], BTreeSet::new(), job.backend.in_flight().starts);
    for _ in 0..tuning::GRAFT_ROUNDS {
        let before = best.clone();
        let untried = grafts(&before, &known).into_iter().filter(|(_, rows)| tried.insert(rows.clone()));
        let due = Vec::from_iter(untried.take(tuning::GRAFTS_IN_A_ROUND));
        let try_one = |(j, rows): &(usize, Vec<usize>)| {
            let (k, mut first) = (before.k(), Solution::new(before.ancestry.clone(), before.ne.clone()));
            for theta in rows.iter().map(|row| row * k..(row + 1) * k) {
                let theta = &mut first.ancestry[theta];
                theta.iter_mut().enumerate().for_each(|(place, share)| *share = f64::from(place == *j));
                keep_inside(theta);
            }
            let last = whole_start::screen(job, first, loci, width)?;
            tracing::debug!(
                k,
                ?rows,
                objective = last.objective,
                passes = last.trace.len(),
                "graft screened"
            );
            Ok::<_, Error>(last)
        };
        threads::in_order(&due, width, try_one, |last| {
            if last.objective > best.objective {
                *best = Solution { passes: before.passes + last.passes, ..last };
            }
            Ok(())
        })?;
    }
    Ok(())
}
