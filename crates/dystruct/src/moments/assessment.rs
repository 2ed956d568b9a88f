//! The standard errors of samples and groups: the jackknife's, and what it cannot see.

use ndarray::{Array2, Axis};

use super::{placement::Placement, status::Status, survey::ramp};
use crate::{
    kernel::pools::{Member, PoolSums},
    model::rows::{ByRow, Row},
    simplex::{Solver, add_scaled},
    tuning::moments::*,
};

/// The half-width of a 95% interval, in standard errors.
const Z_95: f64 = 1.96;

/// The mean shares of one group of samples.
#[derive(Clone, Debug, PartialEq)]
pub struct GroupFit {
    /// The samples behind the mean: those with enough calls, or if there are none, with any.
    pub n: usize,
    /// The mean of their shares. It is empty if `n` is 0.
    pub ancestry: Vec<f64>,
    /// Its standard errors.
    pub standard_errors: Vec<f64>,
    /// The squared distance (f2 over `μ·(1 − μ)`) from the nearest mixture of the sources, which is the group's own
    /// drift if the model holds. It takes two samples.
    pub distance: Option<f64>,
    /// That of most of the samples, unless the distance is more than drift explains.
    pub status: Status,
}

impl GroupFit {
    pub(crate) const EMPTY: Self = Self {
        n: 0,
        ancestry: Vec::new(),
        standard_errors: Vec::new(),
        distance: None,
        status: Status::Uninformed,
    };

    /// Takes in more of the group's samples, whose errors have this `correlation` with those so far.
    pub(crate) fn absorb(&mut self, other: &Self, correlation: f64) {
        let has_few_calls = |group: &Self| group.n == 0 || group.status == Status::FewCalls;
        match (has_few_calls(self), has_few_calls(other)) {
            _ if other.n == 0 => return,
            (false, true) => return,
            (true, is_same) if self.n == 0 || !is_same => return self.clone_from(other),
            _ => {}
        }
        let weight = other.n as f64 / (self.n + other.n) as f64;
        for (j, (share, error)) in self.ancestry.iter_mut().zip(&mut self.standard_errors).enumerate() {
            let (own, new) = ((1.0 - weight) * *error, weight * other.standard_errors[j]);
            *share += weight * (other.ancestry[j] - *share);
            *error = (own * own + new * new + 2.0 * correlation * own * new).sqrt();
        }
        if other.n > self.n {
            (self.distance, self.status) = (other.distance, other.status);
        }
        self.n += other.n;
    }
}

/// Shares, with all that is known of their worth. Samples are in the caller's order.
#[derive(Clone, Debug, PartialEq)]
pub struct Assessment {
    /// θ, samples × K.
    pub ancestry: Array2<f64>,
    /// The standard errors of θ.
    pub standard_errors: Array2<f64>,
    /// Of each sample.
    pub statuses: Vec<Status>,
    /// Of each of the caller's groups.
    pub groups: Vec<GroupFit>,
}

impl Assessment {
    /// Adds the samples of a later batch. Both were placed on the same pools, so a group's errors are taken as shared.
    pub fn append(&mut self, other: Self) {
        for (table, more) in
            [(&mut self.ancestry, other.ancestry), (&mut self.standard_errors, other.standard_errors)]
        {
            table.append(Axis(0), more.view()).expect("both have K columns");
        }
        self.statuses.extend(other.statuses);
        self.groups.iter_mut().zip(&other.groups).for_each(|(group, more)| group.absorb(more, 1.0));
    }
}

/// Collects the jackknife's segments for the shares that are reported.
pub(crate) struct Jackknife<'a> {
    placement: &'a Placement<'a>,
    /// Rows × K: the placement's own, or another estimator's.
    pub shares: &'a [f64],
    pub statuses: &'a ByRow<Status>,
    /// Rows whose shares are given, and so have no error.
    is_given: &'a [bool],
    /// The rows behind each group's mean.
    counted: Vec<Vec<Row>>,
    n_segments: f64,
    of_rows: Vec<f64>,
    of_groups: Vec<f64>,
}

impl<'a> Jackknife<'a> {
    pub fn new(
        placement: &'a Placement,
        shares: &'a [f64],
        statuses: &'a ByRow<Status>,
        is_given: &'a [bool],
    ) -> Self {
        let people = placement.people;
        let mut counted = vec![Vec::new(); people.n_groups];
        for row in people.row_order.rows().filter(|&row| statuses[row] != Status::Uninformed) {
            people.group_of[row].into_iter().for_each(|group| counted[group].push(row));
        }
        for rows in
            counted.iter_mut().filter(|rows| rows.iter().any(|&row| statuses[row] != Status::FewCalls))
        {
            rows.retain(|&row| statuses[row] != Status::FewCalls);
        }
        let (of_rows, of_groups) = (vec![0.0; shares.len()], vec![0.0; people.n_groups * placement.k()]);
        Self { placement, shares, statuses, is_given, counted, n_segments: 0.0, of_rows, of_groups }
    }

    pub fn add(&mut self, segment: &PoolSums) {
        let influence = self.placement.influence(segment);
        let of_groups: Vec<f64> =
            self.counted.iter().flat_map(|rows| self.mean_where_free(&influence, rows)).collect();
        for (squares, changes) in [(&mut self.of_rows, influence), (&mut self.of_groups, of_groups)] {
            squares.iter_mut().zip(changes).for_each(|(square, change)| *square += change * change);
        }
        self.n_segments += 1.0;
    }

    /// The mean over `rows` of a rows × K table, with zeros for those whose shares are given.
    fn mean_where_free(&self, table: &[f64], rows: &[Row]) -> Vec<f64> {
        let mut mean = vec![0.0; self.placement.k()];
        for row in rows.iter().filter(|row| !self.is_given[row.0]) {
            add_scaled(&mut mean, row.of(table, self.placement.k()), 1.0 / rows.len() as f64);
        }
        mean
    }

    /// The variances of the mean shares of some rows that no number of sites would remove: from each pool's doubtful
    /// drift, from corners that nothing anchors, and from directions that only noise made.
    fn systematic(&self, rows: &[Row], spare_weights: &[f64]) -> Vec<f64> {
        let (equation, shares) = (&self.placement.equation, self.mean_where_free(self.shares, rows));
        let (sources, k) = (&equation.sources.each, equation.k());
        let middle = rows[rows.len() / 2].0;
        let (response, date) =
            (&self.placement.solutions.dated(middle).response, self.placement.people.dates[middle]);
        // Whoever is older than a pool lacks drift that it has, and how much is known only roughly.
        let lacked =
            |source: usize| equation.drift_until(source, sources[source].shared_until(date)).min(0.0);
        let drift_errors: Vec<f64> = (0..k)
            .map(|source| sources[source].drift_error.hypot(LACKED_DRIFT_ERROR * lacked(source)))
            .collect();
        let spare_share: f64 = shares.iter().zip(spare_weights).map(|(share, weight)| share * weight).sum();
        // An unmixed member is at its corner by definition, wherever the true source may be.
        // It has the error of the faces instead, which cannot part samples that their own noise mixes up.
        let (mut exposed, mut of_faces) = (shares.clone(), vec![0.0; k]);
        for row in rows.iter().filter(|row| !self.is_given[row.0]) {
            if let Some((pool, _)) = self.placement.people.pool_of[*row] {
                let share = row.of(self.shares, k)[pool];
                exposed[pool] -= ramp(1.0 - share, UNMIXED_IMPURITY) * share / rows.len() as f64;
                let errors: Vec<f64> = self.placement.least_errors(*row).collect();
                add_scaled(&mut of_faces, &errors, FACE_RESOLUTION / rows.len() as f64);
            }
        }
        let variance = |j: usize| {
            let from_drift = |source: usize| response[(j, source)] * exposed[source] * drift_errors[source];
            // Moving a face outwards by `e` takes a share `θ` to `(θ + e)/(1 + K·e)`.
            let from_face = |face: usize| UNANCHORED_ERROR * (f64::from(face == j) - shares[j]);
            (0..k).map(|source| from_drift(source).powi(2)).sum::<f64>()
                + (0..k)
                    .filter(|&face| sources[face].is_unanchored)
                    .map(|face| from_face(face).powi(2))
                    .sum::<f64>()
                + of_faces[j].powi(2)
                + UNINFORMED_ERROR.powi(2) * spare_weights[j] * spare_share.min(1.0)
        };
        (0..k).map(variance).collect()
    }

    /// `groups` are those of the first pass. `rivals` are other shares (rows × K) that the data allow as well.
    pub fn finish(self, groups: &[Vec<Member>], rivals: &[Vec<f64>]) -> Assessment {
        let (placement, k) = (self.placement, self.placement.k());
        let spare_weights = placement.equation.spare_weights();
        let correction = self.n_segments / (self.n_segments - 1.0).max(1.0);
        let errors_of = |rows: &[Row], squares: &[f64]| -> Vec<f64> {
            let mean = |table: &[f64]| self.mean_where_free(table, rows);
            let (shares, free, own) =
                (mean(self.shares), mean(&placement.solutions.free), mean(&placement.shares));
            // Clipping each sample at zero raises a mean, by as much as it differs from the clipped mean.
            let mut unbiased = free.clone();
            if rows.iter().any(|row| self.is_given[row.0]) {
                unbiased.clone_from(&own);
            } else {
                placement.solutions.dated(rows[0].0).constrain(&mut Solver::new(k), &mut unbiased);
            }
            let mut variances = self.systematic(rows, &spare_weights);
            let mut least = vec![0.0; k];
            for row in rows.iter().filter(|row| !self.is_given[row.0]) {
                let errors =
                    placement.least_errors(*row).map(|error| LEAST_ERROR * error / rows.len() as f64);
                least.iter_mut().zip(errors).for_each(|(least, error)| *least += error * error);
            }
            for rival in rivals.iter().map(|rival| mean(rival)) {
                (0..k).for_each(|j| variances[j] += (rival[j] - shares[j]).powi(2) / rivals.len() as f64);
            }
            let error = |j: usize| {
                let sampling = (correction * squares[j]).max(least[j]).sqrt();
                // A share that was raised to zero keeps the upper end of its interval, within reason.
                let sampling = (sampling + free[j].min(0.0) / Z_95).max(0.5 * sampling);
                (sampling.powi(2) + variances[j] + (shares[j] - unbiased[j]).powi(2)).sqrt().min(0.5)
            };
            let is_free = k > 1 && rows.iter().any(|row| !self.is_given[row.0]);
            (0..k).map(|j| if is_free { error(j) } else { 0.0 }).collect()
        };
        let row_order = placement.people.row_order;
        let errors: Vec<f64> =
            row_order.rows().flat_map(|row| errors_of(&[row], row.of(&self.of_rows, k))).collect();
        let group = |(place, rows): (usize, &Vec<Row>)| {
            let remainder = placement.remainder(place, &groups[place]);
            let mut statuses: Vec<Status> = rows.iter().map(|&row| self.statuses[row]).collect();
            statuses.sort_unstable();
            let commonest = statuses.chunk_by(|a, b| a == b).max_by_key(|run| run.len());
            let status = commonest.map_or(Status::Uninformed, |run| run[0]);
            let is_far = remainder.as_ref().is_some_and(|remainder| placement.equation.is_far(remainder));
            let mean =
                |j: usize| rows.iter().map(|row| row.of(self.shares, k)[j]).sum::<f64>() / rows.len() as f64;
            GroupFit {
                n: rows.len(),
                ancestry: (0..k).filter(|_| !rows.is_empty()).map(mean).collect(),
                standard_errors: if rows.is_empty() {
                    Vec::new()
                } else {
                    errors_of(rows, &self.of_groups[place * k..])
                },
                distance: remainder.map(|remainder| remainder.distance),
                status: if is_far { status.min(Status::OutsideSources) } else { status },
            }
        };
        Assessment {
            ancestry: row_order.to_samples(self.shares, k),
            standard_errors: row_order.to_samples(&errors, k),
            statuses: (0..row_order.n_rows()).map(|sample| self.statuses[row_order.row_of(sample)]).collect(),
            groups: self.counted.iter().enumerate().map(group).collect(),
        }
    }
}
