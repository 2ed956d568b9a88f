//! The flags of `driftmix global`.

use std::{collections::BTreeSet, path::PathBuf};

use driftmix::{
    global::{Config, DriftVariance, HOLDOUT_RANGE, MAX_K, Method, NE_RANGE},
    input::Input,
};

use super::{
    input::{FilterArgs, InputArgs},
    run::JobArgs,
    values::positive,
};

#[derive(Clone, Debug, clap::Args)]
pub struct GlobalArgs {
    #[command(flatten)]
    input: InputArgs,

    #[command(flatten)]
    filters: FilterArgs,

    /// Number of components, from 1 to 64: 3, a range such as 2-8, or a list such as 2,4,6
    #[arg(short, value_name = "K", value_parser = parse_ks, required_unless_present = "supervised")]
    k: Option<BTreeSet<usize>>,

    /// Table of samples and populations that fix the components; K is the number of populations
    #[arg(long, value_name = "FILE", help_heading = "Model")]
    supervised: Option<PathBuf>,

    /// The column of --supervised that holds the population, as super_pop in the 1000 Genomes panel file
    #[arg(long, value_name = "HEADING", requires = "supervised", help_heading = "Model")]
    label_column: Option<String>,

    /// Years in a generation
    #[arg(long, value_name = "YEARS", default_value_t = Config::default().generation_years, value_parser = positive, help_heading = "Model")]
    generation_years: f64,

    /// Width of the window that pools dates into a time point; 1 keeps every date [default: 50, or a tenth of the
    /// span of the dates if that is under 100]
    #[arg(long, value_name = "GENERATIONS", value_parser = positive, help_heading = "Model")]
    bin_generations: Option<f64>,

    /// Effective population size: one, or one for each supervised population [default: learned from the data]
    #[arg(long, value_name = "N", value_delimiter = ',', value_parser = parse_ne, help_heading = "Model")]
    ne: Option<Vec<f64>>,

    /// Variance of the drift
    #[arg(long, value_enum, default_value_t = DriftArg::WrightFisher, help_heading = "Model")]
    drift: DriftArg,

    /// Estimator of the proportions
    #[arg(long, value_enum, default_value_t = MethodArg::Default, help_heading = "Model")]
    method: MethodArg,

    /// Starts tried for each K
    #[arg(long, value_name = "N", default_value_t = Config::default().restarts as u16, value_parser = clap::value_parser!(u16).range(1..=1000), help_heading = "Fit")]
    restarts: u16,

    /// Share of the calls hidden to score each K [default: 0.02 when -k names several]
    #[arg(long, value_name = "SHARE", value_parser = parse_holdout, help_heading = "Fit")]
    holdout: Option<f64>,

    /// Also report ADMIXTURE's cross-validation error, with five folds or --cv=FOLDS
    #[arg(long, value_name = "FOLDS", num_args = 0..=1, require_equals = true, default_missing_value = "5",
        value_parser = clap::value_parser!(u16).range(2..=100), help_heading = "Fit")]
    cv: Option<u16>,

    /// Most passes over the loci in one stage of a fit; with spare components and over 1,000 samples, a fortieth of it or 25
    #[arg(long, value_name = "N", default_value_t = Config::default().max_passes as u32, value_parser = clap::value_parser!(u32).range(1..), help_heading = "Fit")]
    max_passes: u32,

    /// Write each variant's frequencies through time, with their variances
    #[arg(long, help_heading = "Fit")]
    trajectories: bool,

    /// Skip PCA, relatives, Fst and residual correlations
    #[arg(long, help_heading = "Diagnostics")]
    no_diagnostics: bool,

    /// Calls of each sample that PCA uses; more are sharper and slower [default: for each K fitted,
    /// a 24th of the variants and at least 6144]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(100..), help_heading = "Diagnostics")]
    diagnostic_calls: Option<u32>,

    /// The groups or samples that define the PCA's axes, on which the rest are projected: names with commas between
    /// them, or a file with one on each line [default: the well-covered moderns]
    #[arg(long, value_name = "NAMES", conflicts_with = "no_diagnostics", help_heading = "Diagnostics")]
    pca_basis: Option<String>,

    #[command(flatten)]
    pub job: JobArgs,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum DriftArg {
    /// p(1 - p) x generations / 2N
    WrightFisher,
    /// The DyStruct paper's generations / 12N
    Uniform,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum MethodArg {
    /// moments with dates or --supervised; ADMIXTURE's maximum likelihood without
    Default,
    /// From covariances between samples, which drift after admixture and small sources do not bias
    Moments,
    /// Variational inference alone, under a Dirichlet(1/K) prior and a fixed N (10,000 unless --ne is given)
    #[value(name = "dystruct-2019")]
    Published,
}

impl GlobalArgs {
    pub fn config(&self) -> Config {
        Config {
            k: self.k.clone().unwrap_or_default(),
            method: match self.method {
                MethodArg::Default => Method::Default,
                MethodArg::Moments => Method::Moments,
                MethodArg::Published => Method::Published,
            },
            drift: match self.drift {
                DriftArg::WrightFisher => DriftVariance::WrightFisher,
                DriftArg::Uniform => DriftVariance::Uniform,
            },
            ne: self.ne.clone(),
            restarts: self.restarts.into(),
            holdout: self.holdout,
            cv: self.cv.unwrap_or(0).into(),
            max_passes: self.max_passes as usize,
            seed: self.job.seed,
            generation_years: self.generation_years,
            bin_generations: self.bin_generations,
            input: Input { maf: self.filters.maf, prune: self.filters.prune, ..self.input.config() },
            supervised: self.supervised.clone(),
            label_column: self.label_column.clone(),
            trajectories: self.trajectories,
            diagnostics: !self.no_diagnostics,
            pca_basis: self.pca_basis.as_deref().map(driftmix::Names::parse),
            diagnostic_calls: self.diagnostic_calls.map(|calls| calls as usize),
        }
    }
}

fn parse_ks(text: &str) -> Result<BTreeSet<usize>, String> {
    let number = |text: &str| text.trim().parse().ok().filter(|k| (1..=MAX_K).contains(k));
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(number(first)?..=number(last)?).filter(|range| !range.is_empty())
    };
    let ranges: Option<Vec<_>> = text.split(',').map(range).collect();
    let ranges = ranges.ok_or(format!("expected numbers from 1 to {MAX_K}, as in 3, 2-8 or 2,4,6"))?;
    Ok(ranges.into_iter().flatten().collect())
}

fn parse_ne(text: &str) -> Result<f64, &'static str> {
    positive(text)
        .ok()
        .filter(|ne| NE_RANGE.contains(ne))
        .ok_or("expected a size from 1 to 1e12, with no thousands separator")
}

fn parse_holdout(text: &str) -> Result<f64, &'static str> {
    let is_valid = |share: &f64| *share == 0.0 || HOLDOUT_RANGE.contains(share);
    text.parse().ok().filter(is_valid).ok_or("expected 0, or a share from 0.001 to 0.5")
}

#[cfg(test)]
mod tests {
    use super::parse_ks;

    #[test]
    fn k_takes_numbers_ranges_and_lists() {
        assert_eq!(Vec::from_iter(parse_ks("6, 2-4,3").unwrap()), [2, 3, 4, 6]);
        for bad in ["", "0", "65", "4-2", "2-", "two", "2,,3"] {
            assert!(parse_ks(bad).is_err(), "{bad}");
        }
    }
}
