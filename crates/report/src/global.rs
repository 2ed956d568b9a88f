//! The figures and page of a global ancestry run.

pub(crate) mod bars;
pub(crate) mod groups;
pub(crate) mod order;
mod pca;
mod residuals;
mod scores;
mod series;
pub(crate) mod tables;
mod time;

use std::fmt;

use ndarray::Array2;
use serde::{Deserialize, Serialize};

use crate::chart::number::thousands;
use crate::page::Page;
use crate::render::{self, Figure};
use crate::{File, Narrative, Palette, Table};
use bars::Bars;
use order::Order;
use series::Series;

/// One row of the results.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Sample {
    /// Its name.
    pub id: String,
    /// Empty if it has none.
    pub group: String,
    /// None in a run without dates.
    pub years_bp: Option<f64>,
    /// Equal for samples whose dates were pooled.
    pub time_point: usize,
    /// Any more to say on hovering, such as its ploidy and number of calls.
    pub detail: String,
    /// It has no calls, so its shares mean nothing and are not drawn.
    pub uninformed: bool,
    /// Any other than fitted is marked.
    pub status: Status,
    /// It is marked and named.
    #[serde(skip)]
    pub is_highlighted: bool,
}

/// Why shares should not be taken at face value; by default they may be.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Status(Option<String>);

impl Status {
    /// Takes the word that the tables have, such as `fitted` or `too_few_calls`.
    pub fn new(word: &str) -> Self {
        Self((word != "fitted").then(|| word.replace('_', " ")))
    }

    pub(crate) fn is_fitted(&self) -> bool {
        self.0.is_none()
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.0.as_deref().unwrap_or("fitted"))
    }
}

/// A group's mean shares.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct GroupMean {
    /// As its samples have it.
    pub name: String,
    /// The samples in the mean.
    pub n_samples: usize,
    /// For each component.
    pub shares: Vec<f64>,
    /// Standard errors; NaN where there is no estimate.
    pub errors: Vec<f64>,
    /// How far the group lies from its fitted mixture.
    pub distance: Option<f64>,
    /// Any other than fitted is marked.
    pub status: Status,
}

/// The result for one K. Whatever is absent or empty is left out of the report.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Fit {
    /// Samples × components.
    #[serde(with = "crate::matrix")]
    pub shares: Array2<f64>,
    /// The standard error of each share.
    #[serde(with = "crate::matrix")]
    pub errors: Option<Array2<f64>>,
    /// The components' names; they are numbered if there are none.
    pub names: Vec<String>,
    /// The components' colours.
    #[serde(skip)]
    pub palette: Palette,
    /// Without these, the means and their errors come from the samples' shares.
    pub groups: Vec<GroupMean>,
    /// Over the fitted calls.
    pub log_likelihood: Option<f64>,
    /// Over the hidden calls.
    pub holdout_log_likelihood: Option<f64>,
    /// Cross-validation deviance.
    pub cv_error: Option<f64>,
    /// The effective population size: one, or one for each component.
    pub ne: Vec<f64>,
    /// Whether the convergence test was met.
    pub converged: Option<bool>,
    /// Passes over the data, and the log-likelihood after them.
    pub trace: Vec<(f64, f64)>,
    /// The optima that restarts reached, best first.
    pub modes: Vec<Mode>,
    /// Components × components.
    #[serde(with = "crate::matrix")]
    pub fst: Option<Array2<f64>>,
    /// What the model left unexplained.
    pub residuals: Option<Residuals>,
}

/// An optimum.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Mode {
    /// How many restarts reached it.
    pub n_restarts: usize,
    /// What restarts are ranked by, in units of log-likelihood.
    pub score: f64,
}

/// Correlations of residuals; NaN where there is no estimate.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Residuals {
    /// The indices of the samples that were compared.
    pub samples: Vec<usize>,
    /// Symmetric, in the order of `samples`.
    #[serde(with = "crate::matrix")]
    pub between_samples: Array2<f32>,
    /// The names of the groups that were compared.
    pub groups: Vec<String>,
    /// Symmetric, in the order of `groups`.
    #[serde(with = "crate::matrix")]
    pub between_groups: Array2<f32>,
}

/// Principal components of the genotypes.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Pca {
    /// Samples × axes; NaN for a sample that could not be placed.
    #[serde(with = "crate::matrix")]
    pub coordinates: Array2<f64>,
    /// Each axis's share of the variance.
    pub explained: Vec<f64>,
    /// For each sample, whether it was projected on axes that others define.
    pub projected: Vec<bool>,
}

/// Everything that the report shows.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Results {
    /// The words.
    pub narrative: Narrative,
    /// At least one.
    pub samples: Vec<Sample>,
    /// At least one, by ascending K.
    pub fits: Vec<Fit>,
    /// The K that the run chose, if it chose one.
    pub best_k: Option<usize>,
    /// The K that orders the samples and is shown first, if not the best or, failing that, the first.
    #[serde(skip)]
    pub shown_k: Option<usize>,
    /// The groups that come first.
    #[serde(skip)]
    pub group_order: Vec<String>,
    /// If it was computed.
    pub pca: Option<Pca>,
    /// Duplicates and relatives, which are shown with the residuals.
    pub relatives: Table,
}

impl Sample {
    fn date(&self) -> Option<f64> {
        self.years_bp.filter(|years| years.is_finite())
    }
}

impl Fit {
    fn k(&self) -> usize {
        self.shares.ncols()
    }

    fn component_names(&self) -> Vec<String> {
        let name = |index: usize| {
            self.names.get(index).cloned().unwrap_or_else(|| format!("Component {}", index + 1))
        };
        (0..self.k()).map(name).collect()
    }

    /// The mean shares of some samples; zeros if there are none.
    fn mean(&self, members: impl IntoIterator<Item = usize>) -> Vec<f64> {
        let mut sums = vec![0.0; self.k()];
        let mut count = 0.0f64;
        for member in members {
            sums.iter_mut().zip(self.shares.row(member)).for_each(|(sum, share)| *sum += share);
            count += 1.0;
        }
        sums.into_iter().map(|sum| sum / count.max(1.0)).collect()
    }
}

/// `report.html` and the files under `figures/`.
pub fn files(results: &Results) -> Vec<File> {
    let best = results
        .fits
        .iter()
        .find(|fit| Some(fit.k()) == results.shown_k.or(results.best_k))
        .unwrap_or(&results.fits[0]);
    let order = Order::new(&results.samples, best, &results.group_order);
    let mut report = Report {
        results,
        best,
        order: &order,
        page: Page::new("Global ancestry", &results.narrative),
        figures: Vec::new(),
    };
    report.ancestry();
    report.groups();
    report.time();
    report.scores();
    report.pca();
    report.residuals();
    let (mut files, page) = rayon::join(|| render::files(&report.figures), || report.page.finish());
    files.push(page);
    files
}

/// Each method adds one section to the page, and its figures to the list.
struct Report<'a> {
    results: &'a Results,
    best: &'a Fit,
    order: &'a Order,
    page: Page<'a>,
    figures: Vec<Figure>,
}

impl<'a> Report<'a> {
    fn show(&mut self, figure: Figure, caption: &str) {
        self.page.figure(&figure, caption);
        self.figures.push(figure);
    }

    fn by_k<T>(&self, make: impl Fn(&'a Fit) -> Option<T>) -> Vec<(usize, T)> {
        self.results.fits.iter().filter_map(|fit| Some((fit.k(), make(fit)?))).collect()
    }

    fn ancestry(&mut self) {
        let Results { samples, fits, .. } = self.results;
        let bars_of = |n_components| Bars::new(samples, self.order, n_components);
        let overview = bars_of(fits.iter().map(Fit::k).sum());
        let name = |fit: &Fit| format!("K{}.ancestry", fit.k());
        self.page.heading("Ancestry");
        if let [fit] = fits.as_slice() {
            self.show(
                Figure::new(name(fit), overview.scene(&[fit])),
                &overview.caption(fit.errors.is_some()),
            );
        } else {
            let alone = bars_of(fits[fits.len() - 1].k());
            self.figures.extend(fits.iter().map(|fit| Figure::new(name(fit), alone.scene(&[fit]))));
            let scene = overview.scene(&fits.iter().collect::<Vec<_>>());
            self.show(Figure::new("ancestry", scene), &overview.caption(false));
        }
        self.page.table(&tables::unfitted(samples));
        self.page.for_each_k(&self.by_k(|fit| Some(tables::fst(fit))), self.best.k(), Page::table);
    }

    fn groups(&mut self) {
        let Results { samples, fits, .. } = self.results;
        let n_components = fits.iter().map(Fit::k).sum();
        let parts = self.by_k(|fit| {
            let means = groups::means(samples, self.order, fit);
            let figure = groups::scene(&means, fit, n_components)
                .map(|scene| Figure::new(format!("K{}.groups", fit.k()), scene));
            let table = tables::group_means(samples, self.order, fit, &means, n_components);
            (!table.rows.is_empty()).then(|| (figure, groups::caption(&means, fit), table))
        });
        if parts.is_empty() {
            return;
        }
        self.page.heading("Groups");
        self.page.for_each_k(&parts, self.best.k(), |page, (figure, caption, table)| {
            figure.iter().for_each(|figure| page.figure(figure, caption));
            page.table(table);
        });
        self.figures.extend(parts.into_iter().filter_map(|(_, (figure, ..))| figure));
    }

    fn series(&self) -> Option<Series> {
        Series::by_section(&self.results.samples, self.order, self.best)
    }

    fn time(&mut self) {
        let Results { samples, fits, .. } = self.results;
        let Some(timeline) = time::Timeline::new(samples, self.order, fits.iter().map(Fit::k).sum()) else {
            return;
        };
        let series = self.series().filter(|_| self.order.by_group);
        let figures = self.by_k(|fit| {
            Some(Figure::new(format!("K{}.time", fit.k()), timeline.scene(fit, series.as_ref())))
        });
        self.page.heading("Through time");
        self.page
            .for_each_k(&figures, self.best.k(), |page, figure| page.figure(figure, &timeline.caption()));
        self.figures.extend(figures.into_iter().map(|(_, figure)| figure));
    }

    fn scores(&mut self) {
        let fits = &self.results.fits;
        if fits.iter().all(|fit| fit.log_likelihood.is_none()) {
            return;
        }
        self.page.heading(if fits.len() > 1 { "Choice of K and convergence" } else { "Convergence" });
        if let Some(scene) = scores::against_k(fits, self.results.best_k, "Held-out log-likelihood", |fit| {
            fit.holdout_log_likelihood
        }) {
            let caption = "How well each K predicts calls that were hidden from it; higher is better. \
                The ring marks the smallest K that no other beats by more than chance.";
            self.show(Figure::new("holdout", scene), caption);
        }
        if let Some(scene) =
            scores::against_k(fits, self.results.best_k, "Cross-validation error", |fit| fit.cv_error)
        {
            self.show(
                Figure::new("cv", scene),
                "Cross-validation deviance; lower is better. The chosen K is ringed.",
            );
        }
        if let Some(scene) = scores::convergence(fits) {
            self.show(
                Figure::new("convergence", scene),
                "How far each fit was still to stray from its final log-likelihood, after each pass of its last stage.",
            );
        }
        self.page.table(&tables::fits(fits));
        self.page.table(&tables::modes(fits));
    }

    fn pca(&mut self) {
        let Some(pca) = self.results.pca.as_ref().filter(|pca| pca.coordinates.ncols() >= 2) else { return };
        let series = self.series().unwrap_or_else(|| Series::by_main_component(self.best));
        let (scene, caption) = pca::scene(pca, &self.results.samples, &series);
        self.page.heading("PCA");
        self.show(Figure::new("pca", scene), &caption);
    }

    fn residuals(&mut self) {
        let Results { samples, fits, .. } = self.results;
        let n_figures = fits.iter().filter(|fit| fit.residuals.is_some()).count();
        let parts = self.by_k(|fit| {
            let residuals = fit.residuals.as_ref().filter(|residuals| residuals.samples.len() > 1)?;
            let (scene, mut caption) = residuals::scene(residuals, samples, self.order, n_figures);
            if residuals.samples.len() < samples.len() {
                caption += &format!(" {} samples were compared.", thousands(residuals.samples.len()));
            }
            Some((
                Figure::new(format!("K{}.residuals", fit.k()), scene),
                format!("K = {}. {caption}", fit.k()),
            ))
        });
        if parts.is_empty() {
            return;
        }
        self.page.heading("Residuals");
        self.page.for_each_k(&parts, self.best.k(), |page, (figure, caption)| page.figure(figure, caption));
        self.page.table(&self.results.relatives);
        self.figures.extend(parts.into_iter().map(|(_, (figure, _))| figure));
    }
}
