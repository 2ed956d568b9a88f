//! All that is built from the reference of one chromosome.

use serde::{Deserialize, Serialize};

use crate::copying::source::Source;
use crate::genotypes::{Reference, WORD};
use crate::graphs::graph::Graph;
use crate::graphs::pair_filter::PairFilter;
use crate::published::Published;
use crate::reference::bundles::{Bundles, FOREIGN};
use crate::reference::frequencies::Frequencies;
use crate::reference::markers;
use crate::reference::panel::Panel;
use crate::reference::proxies::Proxies;
use crate::reference::windows::{self, Window};
use crate::settings::{Method, Settings};
use crate::tuning;

/// The model of one chromosome.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Chromosome {
    pub(crate) is_x: bool,
    pub(crate) n_sites: usize,
    #[serde(with = "compact")]
    pub(crate) windows: Vec<Window>,
    pub(crate) panel: Panel,
    pub(crate) frequencies: Frequencies,
    pub(crate) proxies: Proxies,
    pub(crate) bundles: Bundles,
    /// Absent when all the populations are close, and so one group, or when matches are long.
    pub(crate) pair_filter: Option<PairFilter>,
    pub(crate) caller: Caller,
}

/// The method whose posteriors are called.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub(crate) enum Caller {
    TwoLayer,
    /// It has no fit and knows no phase, so it takes histories and the order of each pair from the two layers.
    Published(Published),
}

impl Chromosome {
    pub(crate) fn new(reference: &Reference, settings: &Settings) -> Chromosome {
        let (mut panel, frequencies) = (Panel::new(reference), Frequencies::new(reference));
        let thinned = || markers::thin(reference, &frequencies, settings.thinning, settings.seed);
        let caller = match settings.method {
            Method::Published { merge_scale, error_rate } => {
                Caller::Published(Published::build(reference, &panel, &thinned(), merge_scale, error_rate))
            }
            Method::TwoLayer => Caller::TwoLayer,
        };
        if caller == Caller::TwoLayer && settings.thinning.spacing > 0.0 {
            panel.used.fill(0);
            thinned()
                .into_iter()
                .flatten()
                .for_each(|column| panel.used[column / WORD] |= 1 << (column % WORD));
        }
        let starts = match &caller {
            Caller::Published(published) => published.first_columns(),
            Caller::TwoLayer => &[],
        };
        let width = (tuning::WINDOW_CM_PER_POPULATION * panel.populations.len() as f64)
            .clamp(tuning::NARROWEST_WINDOW_CM, tuning::WIDEST_WINDOW_CM);
        let mut starts = starts.to_vec();
        // So many haplotypes could spell more strings in a long window than have numbers.
        if panel.n_haplotypes() >= usize::from(FOREIGN) {
            starts.extend((0..reference.cm.len()).step_by(8));
            starts.sort_unstable();
        }
        let windows = windows::cut(&reference.cm, &reference.sites, width, &starts);
        let (bundles, n_sites) = (Bundles::new(&panel, &windows), reference.sites.len());
        Chromosome {
            is_x: reference.is_x,
            n_sites,
            proxies: Proxies::new(&panel, &frequencies, &reference.cm),
            windows,
            panel,
            frequencies,
            bundles,
            pair_filter: None,
            caller,
        }
    }

    /// What people of some `populations` are held out of, to be copied from those alone.
    pub(crate) fn only(&self, populations: &[usize]) -> Chromosome {
        let panel = self.panel.only(populations);
        Chromosome {
            windows: self.windows.clone(),
            frequencies: self.frequencies.only(populations),
            proxies: self.proxies.clone(),
            bundles: self.bundles.only(populations, &panel, &self.windows),
            panel,
            pair_filter: None,
            caller: Caller::TwoLayer,
            ..*self
        }
    }

    /// The windows, in order.
    pub fn windows(&self) -> &[Window] {
        &self.windows
    }

    /// The number of words in the chromosome's genotypes.
    pub fn n_words(&self) -> usize {
        self.panel.used.len()
    }

    pub(crate) fn n_columns(&self) -> usize {
        self.windows.last().map_or(0, |window| window.columns().end)
    }

    /// The length in cM.
    pub fn length(&self) -> f64 {
        self.windows.iter().map(|window| f64::from(window.span)).sum()
    }

    /// What people copy from.
    pub(crate) fn source(&self, error_rate: f32, ld_scale: f32) -> Source<'_> {
        Source { panel: &self.panel, windows: &self.windows, bundles: &self.bundles, error_rate, ld_scale }
    }

    /// The graphs of the method that makes the calls.
    pub(crate) fn graphs(&self) -> &[Graph] {
        match &self.caller {
            Caller::Published(published) => published.graphs(),
            Caller::TwoLayer => self.pair_filter.as_ref().map_or(&[], PairFilter::graphs),
        }
    }

    pub(crate) fn bytes(&self) -> usize {
        let published = if let Caller::Published(published) = &self.caller { published.bytes() } else { 0 };
        size_of_val(self.windows.as_slice())
            + self.panel.bytes()
            + self.frequencies.bytes()
            + self.proxies.bytes()
            + self.bundles.bytes()
            + self.pair_filter.as_ref().map_or(0, PairFilter::bytes)
            + published
    }
}
