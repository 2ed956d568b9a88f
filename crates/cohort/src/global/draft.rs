//! Chooses the samples and variants of a cohort from their calls.

use std::path::{Path, PathBuf};

use evidence::{Evidence, Uncertainty};
use formats::dates;
use formats::fingerprint::Fingerprint;
use formats::matrix::DataSet;
use formats::sample::Sample;

use super::reading::Reading;
use super::{Cohort, Dates, Input, likelihoods};
use crate::delegated::{Delegated, Readers};
use crate::dropped::{self, Cause, Dropped};
use crate::ploidy::{self, Ploidy};
use crate::prune::prune;
use crate::scan::{AlleleCounts, Scan, Usable, scan_part};
use crate::{Error, InputSample, Result, selection};

impl Cohort {
    /// Reads and checks the data for a fit. Formats that must be decoded first are spooled in `spool_folder`.
    pub fn load(input: &Input, spool_folder: &Path, generation_years: f64) -> Result<Cohort> {
        Self::load_with(input, spool_folder, generation_years, &())
    }

    /// The same, with `readers` to count a large file.
    pub fn load_with(
        input: &Input,
        spool_folder: &Path,
        generation_years: f64,
        readers: &dyn Readers,
    ) -> Result<Cohort> {
        let mut draft =
            Draft { readers, ..Draft::new(input, Reading::new(input, spool_folder)?, generation_years) };
        draft.check_selected()?;
        let has_likelihoods = draft.data.matrix.evidence().iter().any(|&kind| kind != Evidence::Calls);
        let maf = input.maf * if has_likelihoods { 1.0 - likelihoods::FREQUENCY_ROUNDING } else { 1.0 };
        let too_rare = |counts: AlleleCounts| match () {
            () if counts.is_empty() => Some(Cause::NoCalls),
            () if counts.is_fixed() => Some(Cause::Fixed),
            () if counts.minor_frequency() < maf => Some(Cause::Rare),
            () => None,
        };
        let first = draft.scan(Usable::Varying(0.0))?;
        let tallied = first
            .variants
            .iter()
            .zip(&draft.dropped.variants)
            .filter(|(counts, cause)| cause.is_none() && !counts.is_fixed());
        let heterozygosity = ploidy::mean_heterozygosity(tallied.map(|(counts, _)| counts.frequency()));
        let mut counts = draft.settle_samples(first, heterozygosity, Usable::Varying(input.maf))?;
        draft.weigh_likelihoods(&mut counts, |_| None)?;
        for (cause, &counts) in draft.dropped.variants.iter_mut().zip(&counts.variants) {
            *cause = cause.or(too_rare(counts));
        }
        if let Some(pruning) = input.prune {
            let (candidates, samples) =
                (dropped::kept(&draft.dropped.variants), dropped::kept(&draft.dropped.samples));
            for variant in prune(&draft.data.matrix, &draft.data.variants, &candidates, &samples, pruning)? {
                draft.dropped.variants[variant as usize] = Some(Cause::Linked);
            }
        }
        if input.prune.is_some() || draft.likelihood_hash.is_some() {
            counts.samples = draft.scan(Usable::Any)?.samples;
        }
        draft.finish(counts, Vec::new())
    }
}

/// A cohort whose samples and variants are still being chosen.
pub(super) struct Draft<'a> {
    input: &'a Input,
    pub data: DataSet,
    /// The variants and samples that are counted.
    pub rows: Vec<u32>,
    columns: Vec<u32>,
    jannos: Vec<PathBuf>,
    pub dropped: Dropped,
    /// For each input sample, the alleles that it adds to a frequency: 0 if it is left out.
    ploidy: Vec<u8>,
    /// For each input sample.
    uncertainty: Vec<Option<Uncertainty>>,
    likelihood_hash: Option<u64>,
    generation_years: f64,
    readers: &'a dyn Readers,
}

impl<'a> Draft<'a> {
    pub fn new(input: &'a Input, reading: Reading, generation_years: f64) -> Self {
        let Reading { data, dropped, rows, columns, jannos } = reading;
        let ploidy = dropped.samples.iter().map(|cause| if cause.is_none() { 2 } else { 0 }).collect();
        let uncertainty = vec![None; data.samples.len()];
        Self {
            input,
            data,
            rows,
            columns,
            jannos,
            dropped,
            ploidy,
            uncertainty,
            likelihood_hash: None,
            generation_years,
            readers: &(),
        }
    }

    /// Refuses an empty selection, or one with a record that could not be read.
    pub fn check_selected(&self) -> Result<()> {
        self.dropped.check_not_empty(self.input.data.name())?;
        self.data.variants.check(|variant| self.dropped.variants[variant].is_none())?;
        selection::note_unsupported_calls(self.input.data.name(), self.data.variants.notes);
        Ok(())
    }

    /// Counts alleles, and the samples' calls at the kept variants that are `usable`.
    pub fn scan(&self, usable: Usable) -> Result<Scan> {
        let Self { data: DataSet { matrix, .. }, rows, columns, ploidy, .. } = self;
        let is_kept = |variant: usize| self.dropped.variants[variant].is_none();
        Ok(Delegated::new(matrix, self.readers, rows.len()).scan(rows, columns, ploidy, is_kept, usable)?)
    }

    /// Sets each sample's ploidy from the `first` scan, and drops those with too few calls. Returns counts
    /// that allow for both, which takes a second scan unless all samples stay and weigh the same.
    pub fn settle_samples(&mut self, first: Scan, heterozygosity: f64, usable: Usable) -> Result<Scan> {
        let stated =
            self.input.ploidy.of_samples(&self.data.samples, &selection::used(&self.dropped.samples))?;
        let (kinds, mut any_dropped) = (self.data.matrix.evidence(), false);
        let sites = first.variants.iter().zip(&self.dropped.variants);
        let n_sites = sites.filter(|(counts, cause)| cause.is_none() && usable.admits(**counts)).count();
        for (index, cause) in self.dropped.samples.iter_mut().enumerate().filter(|(_, cause)| cause.is_none())
        {
            let counts = first.samples[index];
            let (n_heterozygous, n_calls) = (f64::from(counts.n_heterozygous), f64::from(counts.n_calls));
            self.ploidy[index] = if counts.n_calls < self.input.min_calls {
                (*cause, any_dropped) = (Some(Cause::FewCalls), true);
                0
            } else if let Some(ploidy) = stated[index] {
                ploidy as u8
            } else if kinds[index] != Evidence::Calls {
                2
            } else if Ploidy::detect(n_heterozygous, n_calls * heterozygosity) == Ploidy::Haploid {
                1
            } else {
                let missed = ploidy::missed_heterozygotes(
                    n_heterozygous,
                    n_calls * heterozygosity,
                    n_calls / n_sites as f64,
                );
                self.uncertainty[index] = missed.map(likelihoods::missing_heterozygotes);
                2
            };
        }
        self.dropped.check_not_empty(self.input.data.name())?;
        let is_settled = !any_dropped && !self.ploidy.contains(&1) && self.input.maf == 0.0;
        if is_settled { Ok(first) } else { self.scan(usable) }
    }

    /// Finds how reliable the diploids with likelihoods are, and puts their evidence in the variants' `counts` in place
    /// of their likeliest genotypes. `prior` gives a variant's frequency, if other samples must not decide that.
    pub fn weigh_likelihoods(
        &mut self,
        counts: &mut Scan,
        prior: impl Fn(usize) -> Option<f32> + Sync,
    ) -> Result<()> {
        let (matrix, mut ploidy) = (&self.data.matrix, self.ploidy.clone());
        let mut samples = Vec::new();
        for (sample, (ploidy, kind)) in ploidy.iter_mut().zip(matrix.evidence()).enumerate() {
            if *ploidy == 2 && kind != Evidence::Calls {
                samples.push(sample as u32);
                *ploidy = 0;
            }
        }
        if samples.is_empty() {
            return Ok(());
        }
        let variants = dropped::kept(&self.dropped.variants);
        let called = scan_part(matrix, &variants, &self.columns, &ploidy, |_, _| false)?.variants;
        let weighed = likelihoods::weigh(matrix, (&variants, &samples), |variant| called[variant], prior)?;
        for (&variant, weighed) in variants.iter().zip(weighed.variants) {
            counts.variants[variant as usize] = weighed;
        }
        for (&sample, uncertainty) in samples.iter().zip(weighed.samples) {
            self.uncertainty[sample as usize] = Some(uncertainty);
        }
        self.likelihood_hash = Some(weighed.hash);
        Ok(())
    }

    fn read_dates(&mut self, kept: &[InputSample]) -> Result<Option<Vec<f64>>> {
        let samples = &mut self.data.samples;
        let of_kept =
            |all: &[f64], unit: f64| Ok(Some(kept.iter().map(|sample| all[sample.index()] * unit).collect()));
        let tables = match &self.input.dates {
            Dates::GenerationTimes(path) => {
                return of_kept(&dates::read_generation_times(path, samples.len())?, self.generation_years);
            }
            Dates::YearsBp(years) => {
                let (found, expected) =
                    (years.iter().filter(|years| years.is_finite()).count(), samples.len());
                let is_whole = found == expected && years.len() == expected;
                return if is_whole {
                    of_kept(years, 1.0)
                } else {
                    Err(Error::DateCount { found, expected })
                };
            }
            Dates::Tables(paths) => &paths[..],
            Dates::Package => &[],
            Dates::None => return Ok(None),
        };
        let wanted: Vec<Sample> = kept.iter().map(|sample| samples[sample.index()].clone()).collect();
        if tables.is_empty() {
            let has_dates = |janno: &PathBuf| dates::has_dates(janno, &wanted);
            let has_dates = self.jannos.iter().map(has_dates).collect::<formats::Result<Vec<_>>>()?;
            let Some(first) = has_dates.iter().position(|&has_dates| has_dates) else { return Ok(None) };
            tracing::info!("taking dates from {} (--no-dates ignores them)", self.jannos[first].display());
        }
        let dates = dates::read_tables(tables, &self.jannos, &wanted)?;
        for (&sample, date) in kept.iter().zip(&dates) {
            let group = &mut samples[sample.index()].group;
            if group.is_empty() {
                group.clone_from(&date.group);
            }
        }
        Ok(Some(dates.iter().map(|date| date.years_bp).collect()))
    }

    pub fn finish(mut self, counts: Scan, is_swapped: Vec<bool>) -> Result<Cohort> {
        self.dropped.check_not_empty(self.input.data.name())?;
        let (kept_samples, kept_variants) =
            (InputSample::kept(&self.dropped.samples), dropped::kept(&self.dropped.variants));
        let years_bp = self.read_dates(&kept_samples)?;
        let DataSet { samples, variants, matrix } = self.data;
        let is_whole = self.rows.len() == variants.len() && self.columns.len() == samples.len();
        let mut frequencies = vec![f64::NAN; variants.len()];
        self.rows
            .iter()
            .for_each(|&row| frequencies[row as usize] = counts.variants[row as usize].frequency());
        let mut fingerprints = vec![
            Fingerprint::new(if is_whole { "genotypes" } else { "selected genotypes" }, counts.hash),
            Fingerprint::of_values("samples", samples.iter().map(|sample| &sample.id)),
            Fingerprint::new("variants", variants.hash()),
            Fingerprint::of_values("dates", years_bp.iter().flatten().map(|years| years.to_le_bytes())),
            Fingerprint::of_values(
                "selection",
                [
                    &self.ploidy,
                    &self.dropped.variants.iter().map(|cause| u8::from(cause.is_none())).collect(),
                ],
            ),
        ];
        fingerprints.extend(self.likelihood_hash.map(|hash| Fingerprint::new("likelihoods", hash)));
        if self.input.selection.groups.is_some() {
            fingerprints.push(Fingerprint::of_values("groups", samples.iter().map(|sample| &sample.group)));
        }
        let ploidy_of = |sample: &InputSample| {
            if self.ploidy[sample.index()] == 1 { Ploidy::Haploid } else { Ploidy::Diploid }
        };
        let [fixed, varying] = [Some(Cause::Fixed), None].map(|wanted| {
            let variants = counts.variants.iter().zip(&self.dropped.variants);
            variants
                .filter(|(_, cause)| **cause == wanted)
                .map(|(counts, _)| f64::from(counts.n_alleles()))
                .sum::<f64>()
        });
        Ok(Cohort {
            fixed_share: fixed / (fixed + varying).max(1.0),
            ploidy: kept_samples.iter().map(ploidy_of).collect(),
            uncertainty: kept_samples.iter().map(|sample| self.uncertainty[sample.index()]).collect(),
            n_calls: kept_samples.iter().map(|&sample| counts.samples[sample.index()].n_calls).collect(),
            frequencies,
            samples,
            variants,
            dropped: self.dropped,
            kept_samples,
            kept_variants,
            years_bp,
            fingerprints,
            matrix,
            is_swapped,
        })
    }
}
