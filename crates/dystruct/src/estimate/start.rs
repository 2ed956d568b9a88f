//! Starting values for θ: a simplex laid around the samples on their principal components.

use nalgebra::DMatrix;
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

use super::axes::PrincipalAxes;
use crate::{
    model::design::Component,
    simplex::{keep_inside, normalise},
    tuning,
};

/// θ (rows × K) for start number `attempt`. The first takes the extreme samples on the top K − 1
/// axes as corners. Later ones draw the corners, and add a few of the spare axes.
pub fn from_axes(axes: &PrincipalAxes, k: usize, attempt: usize, seed: u64) -> Vec<f64> {
    let PrincipalAxes { strengths, alleles, .. } = axes;
    let n_rows = alleles.len();
    if k == 1 {
        return vec![1.0; n_rows];
    }
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    rng.set_stream((k << 32 | attempt) as u64);
    let n_axes = (k - 1 + attempt.min(tuning::SPARE_AXES)).min(strengths.len());
    let mut sorted = alleles.clone();
    sorted.sort_by(f64::total_cmp);
    let ample = sorted[n_rows * 3 / 4].max(0.1 * sorted[n_rows - 1]).max(1.0);
    // Axes × rows. A sample with few calls shrinks towards the centre.
    let points = DMatrix::from_fn(n_axes, n_rows, |axis, row| {
        let weight = if attempt == 0 { 1.0 } else { strengths[axis].max(1e-3).powf(0.25) };
        axes.score(row, axis) * weight * ample * (n_rows as f64).sqrt()
            / (alleles[row] + tuning::COVERAGE_RIDGE * ample)
    });
    let covered: Vec<usize> =
        (0..n_rows).filter(|&row| alleles[row] >= tuning::MIN_CORNER_COVERAGE * ample).collect();
    let pool = if covered.len() < k { (0..n_rows).collect() } else { covered };
    let candidates = thin(pool, &points);
    let candidates = points.select_columns(&candidates);
    let corners = find_corners(&candidates, k, (attempt > 0).then_some(&mut rng));
    barycentric(&points, &corners)
}

/// At most [`tuning::MAX_CANDIDATES`] of the rows: those farthest out, lest a small distant group be missed, and as
/// many that are evenly spread.
fn thin(mut rows: Vec<usize>, points: &DMatrix<f64>) -> Vec<usize> {
    let half = tuning::MAX_CANDIDATES / 2;
    if rows.len() > tuning::MAX_CANDIDATES {
        let norms: Vec<f64> = points.column_iter().map(|point| point.norm_squared()).collect();
        rows.sort_by(|&a, &b| norms[b].total_cmp(&norms[a]));
        let rest = rows.split_off(half);
        rows.extend(rest.iter().step_by(rest.len().div_ceil(half)));
    }
    rows
}

/// Successive projection: each corner is the mean around the point farthest from the span of the
/// corners so far, or with `rng` around one drawn in favour of the far ones.
fn find_corners(points: &DMatrix<f64>, k: usize, mut rng: Option<&mut ChaCha8Rng>) -> DMatrix<f64> {
    let n_points = points.ncols();
    let n_neighbours = (n_points / (8 * k)).clamp(1, tuning::MAX_CORNER_SAMPLES);
    let mut residuals = points.clone();
    let mut corners = DMatrix::zeros(points.nrows(), k);
    for corner in 0..k {
        let keys: Vec<f64> = (residuals.column_iter())
            .map(|point| {
                point.norm_squared().powi(2)
                    / rng.as_mut().map_or(1.0, |rng| -(1.0 - rng.random::<f64>()).ln())
            })
            .collect();
        let pick = (0..n_points).max_by(|&a, &b| keys[a].total_cmp(&keys[b])).expect("there are samples");
        let distances: Vec<f64> =
            points.column_iter().map(|point| point.metric_distance(&points.column(pick))).collect();
        let mut nearest: Vec<usize> = (0..n_points).collect();
        nearest.sort_by(|&a, &b| distances[a].total_cmp(&distances[b]));
        nearest.truncate(n_neighbours);
        // A small group's corner must not be drawn in by the samples that are next after its own.
        nearest.retain(|&point| distances[point] <= tuning::CORNER_RADIUS * points.column(pick).norm());
        corners.set_column(corner, &points.select_columns(&nearest).column_mean());
        let residual = residuals.select_columns(&nearest).column_mean();
        if corner == 0 {
            residuals.column_iter_mut().for_each(|mut point| point -= &residual);
        } else if let Some(direction) = residual.try_normalize(1e-12) {
            residuals -= &direction * direction.tr_mul(&residuals);
        }
    }
    corners
}

/// The points' least-squares proportions of the corners, moved a little inside the simplex.
fn barycentric(points: &DMatrix<f64>, corners: &DMatrix<f64>) -> Vec<f64> {
    let (k, centre) = (corners.ncols(), corners.column_mean());
    let mut spokes = corners.clone();
    spokes.column_iter_mut().for_each(|mut spoke| spoke -= &centre);
    let gram = spokes.tr_mul(&spokes);
    let ridge = DMatrix::identity(k, k) * (1e-3 * gram.trace() / k as f64 + 1e-12);
    let projector = (gram + ridge).cholesky().expect("a Gram matrix plus a ridge").solve(&spokes.transpose());
    let offset = &projector * centre;
    let mut ancestry: Vec<f64> = (projector * points).data.into();
    for theta in ancestry.chunks_exact_mut(k) {
        for (entry, offset) in theta.iter_mut().zip(&offset) {
            *entry = (*entry - offset + 1.0 / k as f64).max(0.0) + tuning::START_MARGIN / k as f64;
        }
        normalise(theta);
    }
    ancestry
}

/// θ (rows × K) with each labelled row in its own component, and the others in equal shares.
pub fn from_labels(labels: &[Option<Component>], k: usize) -> Vec<f64> {
    let mut ancestry = vec![1.0 / k as f64; labels.len() * k];
    for (theta, label) in ancestry.chunks_exact_mut(k).zip(labels) {
        if let Some(Component(label)) = *label {
            theta.fill(0.0);
            theta[label] = 1.0;
            keep_inside(theta);
        }
    }
    ancestry
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        Backend, BlockSource, InFlight, RowOrder, Shard,
        simulate::{Group, Scenario},
        task::CallSubset,
    };

    #[test]
    fn a_distant_group_gets_one_corner_and_hides_no_weak_axis_under_mixed_ploidy() {
        for (n_distant, n_close) in [(15, 20), (3, 100)] {
            let group = |size, concentration: [f64; 4], ploidy, missing| Group {
                size,
                age: 0,
                concentration: concentration.map(|share| 1e4 * share).into(),
                ploidy,
                missing,
            };
            let groups = vec![
                group(n_distant, [1.0, 0.0, 0.0, 0.0], 2, 0.0),
                group(n_close, [0.0, 0.5, 0.25, 0.25], 1, 0.4),
                group(n_close, [0.0, 0.25, 0.5, 0.25], 1, 0.4),
                group(n_close, [0.0, 0.25, 0.25, 0.5], 2, 0.0),
            ];
            let (n_loci, k) = (12_000, 4);
            let simulation = Scenario { groups: groups.clone(), n_loci, fst: 0.4, ne: 1e4 }.simulate(1);
            let of_sample = || simulation.groups.iter().map(|&group| &groups[group]);
            let ploidy: Vec<u8> = of_sample().map(|group| group.ploidy).collect();
            let alleles: Vec<f64> =
                of_sample().map(|group| f64::from(group.ploidy) * (1.0 - group.missing)).collect();
            let row_order = RowOrder::new(&vec![0; ploidy.len()], 1, &ploidy);
            let backend: &dyn Backend = &Shard::whole(&row_order, &simulation, InFlight::LEAST).unwrap();
            let blocks = Vec::from_iter(0..simulation.n_blocks());
            let mut axes = PrincipalAxes::random(&alleles, k - 1 + tuning::SPARE_AXES, 1);
            for _ in 0..tuning::FIRST_AXIS_ITERATIONS {
                axes.refine(&backend.ask(axes.task(CallSubset::All), &blocks).unwrap(), n_loci, 0.0);
            }
            assert!(
                axes.strengths[2] > tuning::REAL_STRENGTH && axes.strengths[3] < tuning::REAL_STRENGTH,
                "{:?}",
                axes.strengths
            );

            let largest = |theta: &[f64]| (0..k).max_by(|&a, &b| theta[a].total_cmp(&theta[b])).unwrap();
            let mut leading: Vec<usize> = from_axes(&axes, k, 0, 1).chunks(k).map(largest).collect();
            leading.dedup();
            assert_eq!(leading.len(), k, "{leading:?}");
            leading.sort_unstable();
            assert_eq!(leading, [0, 1, 2, 3]);
        }
    }
}
