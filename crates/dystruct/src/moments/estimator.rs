//! The three ways to the pools (found, labelled, or taken from a likelihood fit), and what follows from them.

use nalgebra::DMatrix;
use rayon::prelude::*;

use super::{
    assessment::{Assessment, Jackknife},
    clusters::Clusters,
    embedding::Embedding,
    equation::Equation,
    faces::Cloud,
    panel::{self, Panel},
    placement::{People, Placement, as_members},
    recruitment::Recruitment,
    search::Choice,
    sources::{Membership, Sources},
    status::{Caution, Status},
    survey::{Settled, Survey, ramp},
};
use crate::{
    backend::{Backend, Error},
    kernel::pools::{Member, PoolSums},
    matching::aligned,
    model::{
        design::Design,
        loci::Loci,
        rows::{ByRow, Row},
    },
    task::{Merge, PoolCovariances, Pools},
    tuning::{self, moments::*},
};

/// The result for one K.
pub(crate) struct Estimate {
    pub assessment: Assessment,
    /// Rows × K.
    pub shares: Vec<f64>,
    pub sources: Sources,
    pub pools: Pools,
    pub cautions: Vec<Caution>,
    /// Whether the pools are so large that the noise of a likelihood's frequencies matters little.
    pub has_large_pools: bool,
    /// The rows that must not shape the frequencies, ascending.
    pub left_out: Vec<u32>,
}

/// Where a start ended: its shares (rows × K), and what starts are ranked by.
pub(crate) type Ending = (Vec<f64>, f64);

/// What the jackknife's segments take until the shares are known. It is 0 where that would be too much, and they are
/// measured again instead.
pub fn kept_segment_bytes(n_rows: usize, k: usize) -> usize {
    let bytes = tuning::SEGMENTS * n_rows * (2 * k + 4) * size_of::<i64>();
    if bytes <= MAX_KEPT_SEGMENT_BYTES { bytes } else { 0 }
}

/// The root mean square difference between two tables of shares.
fn spread(shares: &[f64], others: &[f64]) -> f64 {
    (shares.iter().zip(others).map(|(a, b)| (a - b).powi(2)).sum::<f64>() / shares.len() as f64).sqrt()
}

/// What all values of K share.
pub(crate) struct Study<'a> {
    design: &'a Design,
    backend: &'a dyn Backend,
    panel: Panel,
    embedding: Embedding,
    cells: Vec<Vec<Row>>,
    seed: u64,
}

/// The moment estimator's own view of the panel, beside a likelihood fit.
pub(crate) struct Review<'a> {
    survey: Survey<'a>,
    ne: &'a [f64],
    /// If it finds sound sources.
    settled: Option<Settled>,
}

/// The shares to report, where they are not the placement's own.
#[derive(Default)]
struct Report<'a> {
    likelihood: Option<&'a [f64]>,
    /// Shares that the data allow as well.
    others: Vec<Vec<f64>>,
    /// Labelled rows that are unlike their label.
    unlike: Vec<Row>,
}

impl<'a> Study<'a> {
    /// `gives_shares` is false where the likelihood does, and the study only checks them and gives their errors.
    pub fn new(
        design: &'a Design,
        backend: &'a dyn Backend,
        Recruitment { rows, cells }: Recruitment,
        (max_k, gives_shares): (usize, bool),
        seed: u64,
    ) -> Result<Self, Error> {
        let panel = Panel::measure(design, backend, &rows, &panel::loci(design, &rows, gives_shares), max_k)?;
        let embedding = Embedding::new(&panel, max_k, seed);
        tracing::debug!(
            samples = panel.samples.len(),
            relatives = panel.relatives.len(),
            design_effect = panel.design_effect,
            axes = embedding.n_axes,
            "panel"
        );
        Ok(Self { design, backend, panel, embedding, cells, seed })
    }

    /// The loci that the sources are found on.
    pub fn n_loci(&self) -> usize {
        self.panel.n_loci
    }

    /// Those of the panel.
    pub fn related_pairs(&self) -> &[[Row; 2]] {
        &self.panel.related_pairs
    }

    /// The factor by which linkage widens the noise of a covariance.
    pub fn linkage(&self) -> f64 {
        self.panel.design_effect.max(1.0).sqrt()
    }

    fn survey<'s>(&'s self, k: usize, ne: Option<&'s [f64]>) -> Survey<'s> {
        let Self { design, panel, embedding, .. } = self;
        let clusters = Clusters::new(panel, embedding, k);
        Survey { design, panel, embedding, periods: clusters.by_period(panel, embedding), clusters, ne }
    }

    /// Finds `k` sources, and places everyone on them.
    pub fn unsupervised(
        &self,
        k: usize,
        ne: Option<&[f64]>,
        n_starts: usize,
    ) -> Result<(Estimate, Vec<Ending>), Error> {
        let survey = self.survey(k, ne);
        let choices: Vec<_> = (0..n_starts)
            .into_par_iter()
            .map(|start| Choice::search(&survey.clusters, k, start, self.seed))
            .collect();
        let best = choices.iter().rev().min_by(|a, b| a.cost.total_cmp(&b.cost)).expect("there is a start");
        let mut distinct = vec![best];
        for choice in &choices {
            if distinct.iter().all(|known| known.sources != choice.sources) {
                distinct.push(choice);
            }
        }
        let mut each: Vec<Settled> = distinct.par_iter().map(|choice| survey.settle(choice)).collect();
        let (settled, mut others) = (each.remove(0), Vec::new());
        for (&choice, other) in distinct[1..].iter().zip(each) {
            // Other clusters often grow into much the same pools, which need no pass of their own.
            if spread(&settled.shares, &aligned(&settled.shares, &other.shares, k)) > SAME_SHARES {
                let pools = self.pools(&other.pools, &other.sources);
                others.push((
                    choice,
                    self.place(&self.people(&pools), &pools, other.sources, self.totals(&pools)?).shares,
                ));
            }
        }
        let rivals = others.iter().filter(|(choice, _)| choice.cost < best.cost + EQUAL_COST);
        let report =
            Report { others: rivals.map(|(_, shares)| shares.clone()).collect(), ..Report::default() };
        let estimate = self.estimate(&survey, &settled.pools, settled.sources, report)?;
        let ending = |choice: &Choice| {
            let other = others.iter().find(|(other, _)| other.sources == choice.sources);
            (other.map_or(&estimate.shares, |(_, shares)| shares).clone(), -choice.cost)
        };
        let endings = choices.iter().map(ending).collect();
        Ok((estimate, endings))
    }

    /// Places everyone on the labelled samples, less their relatives and those who are unlike the rest.
    pub fn supervised(&self, k: usize, ne: Option<&[f64]>) -> Result<(Estimate, Vec<Ending>), Error> {
        let (design, survey) = (self.design, self.survey(k, ne));
        let labels = design.labels.as_ref().expect("a supervised fit has labels");
        let without = |members: &Membership, is_dropped: &dyn Fn(Row) -> bool| {
            let kept: Membership = members.iter().copied().filter(|&(row, _)| !is_dropped(row)).collect();
            if kept.is_empty() { members.clone() } else { kept }
        };
        let mut pools = vec![Membership::new(); k];
        design
            .row_order
            .rows()
            .for_each(|row| labels[row].into_iter().for_each(|label| pools[label.0].push((row, 1.0))));
        for members in &mut pools {
            *members =
                without(members, &|row| design.alleles[row] == 0.0 || self.panel.relatives.contains(&row));
        }
        let sources = Sources::new(design, &pools, self.embedding.n_axes);
        let task = self.pools(&pools, &sources);
        let people = self.people(&task);
        let first = self.place(&people, &task, sources, self.totals(&task)?);
        // Of two members who differ, nothing says which is right.
        let is_unlike = |row: Row| {
            labels[row].is_some_and(|label| pools[label.0].len() > 2 && first.is_unlike(row, label.0))
        };
        let unlike = design.row_order.rows().filter(|&row| is_unlike(row)).collect();
        let pools: Vec<_> = pools.iter().map(|members| without(members, &is_unlike)).collect();
        let report = Report { unlike, ..Report::default() };
        let estimate = self.estimate(&survey, &pools, survey.calibrate_known(&pools), report)?;
        let endings = vec![(estimate.shares.clone(), 0.0)];
        Ok((estimate, endings))
    }

    /// What a likelihood fit with these effective sizes is checked against. It does not depend on that fit.
    pub fn review<'s>(&'s self, ne: &'s [f64]) -> Review<'s> {
        let (k, survey) = (ne.len(), self.survey(ne.len(), Some(ne)));
        let has_sources = self.design.labels.is_none() && k > 1 && self.embedding.n_axes >= k - 1;
        let settled = has_sources.then(|| survey.settle(&Choice::search(&survey.clusters, k, 0, self.seed)));
        let is_sound = |settled: &Settled| {
            settled.sources.each.iter().all(|source| !source.is_weak && !source.is_unanchored)
        };
        Review { survey, ne, settled: settled.filter(is_sound) }
    }

    /// The errors of a likelihood fit's `shares`, whose purest samples serve as pools. `others` are the changes of
    /// shares that starts as good as the best would make. `n_axes` is what the fit's own principal components found.
    pub fn around(
        &self,
        shares: &[f64],
        Review { survey, ne, settled }: Review,
        others: Vec<Vec<f64>>,
        n_axes: usize,
    ) -> Result<Estimate, Error> {
        let (design, k) = (self.design, ne.len());
        let pools = self.purest(shares, k);
        // A panel is too small for some axes that the whole study shows.
        let n_axes = if self.cells.is_empty() { 0 } else { n_axes }.max(self.embedding.n_axes);
        let mut sources = Sources::new(design, &pools, n_axes);
        sources.set_sizes(ne);
        sources.set_purity(&DMatrix::from_fn(k, k, |pool, source| {
            let weighted = |of: &dyn Fn(Row) -> f64| {
                pools[pool]
                    .iter()
                    .map(|&(row, weight)| weight * (design.alleles[row] + 1.0) * of(row))
                    .sum::<f64>()
            };
            weighted(&|row| row.of(shares, k)[source]) / weighted(&|_| 1.0)
        }));
        let disagreement =
            settled.and_then(|settled| self.disagreement(&survey, shares, &settled.shares, &settled.errors));
        let report = Report { likelihood: Some(shares), others, unlike: Vec::new() };
        let mut estimate = self.estimate(&survey, &pools, sources, report)?;
        estimate.cautions.extend(disagreement.map(Caution::EstimatorsDisagree));
        Ok(estimate)
    }

    /// For each component, the unrelated rows that have nearly as much of it as any.
    fn purest(&self, shares: &[f64], k: usize) -> Vec<Membership> {
        let share = |row: Row, j: usize| row.of(shares, k)[j];
        let is_usable = |row: &Row| self.design.alleles[*row] > 0.0 && !self.panel.relatives.contains(row);
        let mut leading = vec![Vec::new(); k];
        for row in self.design.row_order.rows().filter(is_usable) {
            leading
                [(0..k).max_by(|&a, &b| share(row, a).total_cmp(&share(row, b))).expect("K is at least 1")]
            .push(row);
        }
        // A component that leads nowhere takes its best row from one that can spare it.
        for j in 0..k {
            let spare = (0..k).filter(|&other| leading[j].is_empty() && leading[other].len() > 1);
            let places = spare.flat_map(|other| (0..leading[other].len()).map(move |place| (other, place)));
            let at = |&(other, place): &(usize, usize)| share(leading[other][place], j);
            if let Some((other, place)) = places.max_by(|a, b| at(a).total_cmp(&at(b))) {
                let row = leading[other].remove(place);
                leading[j].push(row);
            }
        }
        let pool = |(j, rows): (usize, &mut Vec<Row>)| -> Membership {
            rows.sort_by(|&a, &b| share(b, j).total_cmp(&share(a, j)));
            let purest = share(rows[PUREST_RANK.min(rows.len()) - 1], j);
            rows.sort_by_key(|row| row.0);
            let weights = rows.iter().map(|&row| (row, ramp(purest - share(row, j), LIKELIHOOD_IMPURITY)));
            weights.filter(|&(_, weight)| weight > 0.0).collect()
        };
        leading.iter_mut().enumerate().map(pool).collect()
    }

    /// The largest difference in a cluster's mean share between the likelihood (by row) and the moments (by the panel's
    /// samples, with their errors), if one is more than noise.
    fn disagreement(
        &self,
        survey: &Survey,
        likelihood: &[f64],
        moments: &[f64],
        errors: &[f64],
    ) -> Option<f64> {
        let k = moments.len() / self.panel.samples.len();
        let of_panel: Vec<f64> =
            self.panel.samples.iter().flat_map(|sample| sample.row.of(likelihood, k)).copied().collect();
        let is_clumped = Cloud { k, shares: moments, errors }.clumped_corners();
        let (likelihood, mut largest) = (aligned(moments, &of_panel, k), None::<f64>);
        for cluster in
            survey.clusters.each.iter().filter(|cluster| cluster.members.len() as f64 >= FULL_CLUSTER)
        {
            // Where a cline ends is a matter of convention, on which the two may differ.
            let shares = &moments[cluster.members[0].0 * k..][..k];
            let on_clines: f64 = shares
                .iter()
                .zip(&is_clumped)
                .map(|(share, &is_clumped)| share * f64::from(!is_clumped))
                .sum();
            for j in 0..k {
                let places = || cluster.members.iter().map(|&(sample, _)| sample * k + j);
                let precision: f64 = places().map(|at| errors[at].powi(-2)).sum();
                let sum: f64 = places().map(|at| (likelihood[at] - moments[at]) * errors[at].powi(-2)).sum();
                // The pools' noise is shared, and is about that of one sample.
                let error = (cluster.members.len() as f64 / precision).sqrt();
                if (sum / precision).abs()
                    > (DISAGREEING_ESTIMATORS + error).max(3.0 * error) + 2.0 * UNANCHORED_ERROR * on_clines
                {
                    largest = Some(largest.unwrap_or(0.0).max((sum / precision).abs()));
                }
            }
        }
        largest
    }

    fn pools(&self, pools: &[Membership], sources: &Sources) -> Pools {
        let members = pools.iter().map(|members| as_members(&self.design.row_order, members.iter().copied()));
        Pools { members: members.collect(), softening: sources.softening }
    }

    fn people(&self, pools: &Pools) -> People<'a> {
        let Design { row_order, groups, n_groups, .. } = self.design;
        let dates = row_order.rows().map(|row| self.design.date_of(row)).collect();
        People {
            row_order,
            dates,
            pool_of: pools.by_row(row_order.n_rows()),
            factor: 1.0,
            group_of: groups,
            n_groups: *n_groups,
        }
    }

    fn totals(&self, pools: &Pools) -> Result<PoolSums, Error> {
        let task = PoolCovariances { pools: pools.clone(), groups: Vec::new() };
        self.backend.ask(task, &Loci::all(self.design.n_loci).blocks)
    }

    /// Measures each of the jackknife's segments, and shows them to `take` in turn.
    fn for_each_segment(
        &self,
        task: &PoolCovariances,
        mut take: impl FnMut(PoolSums) + Send,
    ) -> Result<(), Error> {
        let (loci, width) = (Loci::all(self.design.n_loci), self.backend.in_flight().requests);
        let measure = |blocks: &&[u32]| self.backend.ask(task.clone(), blocks);
        threads::in_order(&loci.segments(tuning::SEGMENTS), width, measure, |segment| {
            take(segment);
            Ok(())
        })
    }

    fn place<'p>(
        &self,
        people: &'p People,
        pools: &Pools,
        mut sources: Sources,
        totals: PoolSums,
    ) -> Placement<'p> {
        sources.linkage = self.linkage();
        for (source, members) in sources.each.iter_mut().zip(&pools.members) {
            let &[Member { row, .. }] = &members[..] else { continue };
            let in_panel = self.panel.samples.iter().position(|sample| sample.row.0 == row as usize);
            let own = totals.own_covariance(people.row_order, Row(row as usize));
            source.lone_covariance =
                own.or(in_panel.map(|i| self.embedding.own_covariances[i])).or(Some(LONE_ERROR));
            source.drift_error =
                source.drift_error.hypot(if own.is_some() { LONE_DIPLOID_ERROR } else { LONE_ERROR });
        }
        Placement::new(people, sources, totals)
    }

    fn estimate(
        &self,
        survey: &Survey,
        members: &[Membership],
        sources: Sources,
        report: Report,
    ) -> Result<Estimate, Error> {
        let (Design { row_order, labels, .. }, k) = (self.design, members.len());
        let pools = self.pools(members, &sources);
        let people = self.people(&pools);
        let mut groups = people.groups(|row| !self.panel.relatives.contains(&row));
        let rows_of = |members: &panel::Weights| {
            Vec::from_iter(members.iter().map(|&(i, _)| self.panel.samples[i].row))
        };
        let clusters: Vec<Vec<Row>> =
            survey.clusters.each.iter().map(|cluster| rows_of(&cluster.members)).collect();
        groups.extend(clusters.iter().map(|rows| as_members(row_order, rows.iter().map(|&row| (row, 1.0)))));
        let (task, mut segments) =
            (PoolCovariances { pools: pools.clone(), groups: groups.clone() }, Vec::new());
        let mut totals = PoolSums::default();
        if kept_segment_bytes(row_order.n_rows(), k) > 0 {
            self.for_each_segment(&task, |segment| {
                totals.merge(segment.clone());
                segments.push(segment);
            })?;
        } else {
            totals = self.backend.ask(task, &Loci::all(self.design.n_loci).blocks)?;
        }
        let mut placement = self.place(&people, &pools, sources, totals);
        if report.likelihood.is_none() && labels.is_none() && self.panel.n_loci < self.design.n_loci {
            let purity = survey.refine(members, &placement);
            placement = placement.with_purity(&purity);
        }
        let mut distances: Vec<f64> = row_order.rows().filter_map(|row| placement.distance(row)).collect();
        distances.sort_by(f64::total_cmp);
        placement.equation.sources.inbreeding =
            distances.get(distances.len() / 2).map_or(0.0, |median| median.max(0.0));
        if report.likelihood.is_some() && labels.is_none() {
            let errors: Vec<f64> = row_order.rows().flat_map(|row| placement.least_errors(row)).collect();
            let cloud = Cloud { k, shares: &placement.solutions.free, errors: &errors };
            let (verdicts, sources) = (cloud.unanchored(), &mut placement.equation.sources.each);
            sources.iter_mut().zip(verdicts).for_each(|(source, verdict)| source.is_unanchored = verdict);
        }

        let mut shares = report.likelihood.unwrap_or(&placement.shares).to_vec();
        let label_of = |row: Row| {
            labels.as_ref().and_then(|labels| labels[row]).filter(|_| !report.unlike.contains(&row))
        };
        for (row, shares) in row_order.rows().zip(shares.chunks_exact_mut(k)) {
            match label_of(row) {
                Some(label) => {
                    shares.iter_mut().enumerate().for_each(|(j, share)| *share = f64::from(j == label.0))
                }
                None if self.design.alleles[row] == 0.0 => shares.fill(1.0 / k as f64),
                None => {}
            }
        }
        let is_given: Vec<bool> = row_order.rows().map(|row| label_of(row).is_some()).collect();
        let mut statuses = placement.statuses(&shares);
        let mut mark = |row: Row, status: Status| statuses.0[row.0] = statuses[row].min(status);
        report.unlike.iter().for_each(|&row| mark(row, Status::UnlikeLabel));
        self.far_rows(&placement, &groups, &clusters)
            .into_iter()
            .for_each(|row| mark(row, Status::OutsideSources));
        for row in row_order.rows().filter(|row| is_given[row.0] && self.design.alleles[*row] > 0.0) {
            statuses.0[row.0] = Status::Fitted;
        }

        let mut cautions = placement.equation.cautions();
        let mut rivals: Vec<_> = report.others.iter().map(|other| aligned(&shares, other, k)).collect();
        rivals.retain(|rival| spread(&shares, rival) > DISAGREEING_STARTS);
        let spreads = rivals.iter().map(|rival| spread(&shares, rival));
        cautions.extend(spreads.reduce(f64::max).map(Caution::StartsDisagree));

        let mut jackknife = Jackknife::new(&placement, &shares, &statuses, &is_given);
        if segments.is_empty() {
            let task = PoolCovariances { pools: pools.clone(), groups: Vec::new() };
            self.for_each_segment(&task, |segment| jackknife.add(&segment))?;
        }
        segments.into_iter().for_each(|segment| jackknife.add(&segment));
        let assessment = jackknife.finish(&groups, &rivals);
        let is_left_out = |row: &Row| {
            matches!(statuses[*row], Status::PredatesSources | Status::UnlikeLabel | Status::OutsideSources)
                || self.panel.relatives.contains(row)
        };
        let left_out = row_order.rows().filter(is_left_out).map(|row| row.0 as u32).collect();
        let Equation { sources, separations, .. } = &placement.equation;
        tracing::debug!(k, sources.cousin_drift, drift_rate = sources.drift_rate(), "sources");
        let has_large_pools =
            sources.each.iter().zip(separations).all(|(pool, apart)| pool.noise < LARGE_POOL_NOISE * apart);
        Ok(Estimate {
            has_large_pools,
            assessment,
            sources: sources.clone(),
            shares,
            pools,
            cautions,
            left_out,
        })
    }

    /// The rows of the clusters that are far from the sources, and of the cells whose panel samples mostly are.
    fn far_rows(&self, placement: &Placement, groups: &[Vec<Member>], clusters: &[Vec<Row>]) -> Vec<Row> {
        let mut is_far: ByRow<Option<bool>> = self.design.row_order.rows().map(|_| None).collect();
        for (place, rows) in (self.design.n_groups..).zip(clusters) {
            let remainder = placement.remainder(place, &groups[place]);
            let verdict = remainder.is_some_and(|remainder| placement.equation.is_far(&remainder));
            rows.iter().for_each(|row| is_far.0[row.0] = Some(verdict));
        }
        for cell in &self.cells {
            let votes: i64 =
                cell.iter().filter_map(|&row| is_far[row]).map(|is_far| if is_far { 1 } else { -1 }).sum();
            cell.iter().for_each(|row| _ = is_far.0[row.0].get_or_insert(votes > 0));
        }
        self.design.row_order.rows().filter(|&row| is_far[row] == Some(true)).collect()
    }
}
