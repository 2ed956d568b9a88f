//! One population's spans along a chromosome.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::genotypes::WORD;
use crate::reference::panel::Panel;
use crate::reference::windows::Window;
use crate::tuning;

/// The work of moving a haplotype into a span, over that of moving a bundle through a window. It is below one
/// since the bundles of a short span stay in the cache.
const HAPLOTYPE_COST: f32 = 0.8;
/// A span grows until its work for each window is this much above the least so far.
const SLACK: f32 = 1.03;
/// The most windows in a span.
const LONGEST_SPAN: usize = 64;

/// What is remembered from one span to the next.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub(crate) enum Grain {
    /// Which haplotype is copied. Spans are as long as is fastest, and change no result.
    Fine,
    /// Only which bundle. Spans have few of those, so that the work does not grow with the panel.
    Coarse,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub(crate) struct Span {
    pub windows: Range<usize>,
    /// By haplotype of the track.
    #[serde(with = "compact")]
    pub bundle_of: Vec<u16>,
    /// The haplotypes in each bundle.
    #[serde(with = "compact")]
    pub sizes: Vec<f32>,
    /// In a coarse track: a bundle of the span before, one of this span, and the haplotypes that are in both.
    #[serde(with = "compact")]
    pub links: Vec<[u16; 3]>,
    pub has_foreign: bool,
    /// By window and bundle, the number of its string.
    #[serde(with = "compact")]
    pub(super) strings: Vec<u16>,
}

impl Span {
    /// The number of each bundle's string in window `index`.
    #[inline(always)]
    pub fn strings(&self, index: usize) -> &[u16] {
        &self.strings[(index - self.windows.start) * self.sizes.len()..][..self.sizes.len()]
    }
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub(crate) struct Track {
    pub grain: Grain,
    /// It has every `stride`th of the population's `slots`.
    slots: Range<usize>,
    stride: usize,
    pub spans: Vec<Span>,
}

impl Track {
    /// The spans are still without strings.
    pub(super) fn new(panel: &Panel, slots: &Range<usize>, windows: &[Window], grain: Grain) -> Track {
        let stride = if grain == Grain::Fine { 1 } else { slots.len().div_ceil(tuning::COARSE_HAPLOTYPES) };
        let mut track = Track { grain, slots: slots.clone(), stride, spans: Vec::new() };
        let (n, mut start) = (track.slots().len(), 0);
        let (mut words, mut foreign, mut word, mut splitter) =
            (Vec::new(), Vec::new(), usize::MAX, Splitter::default());
        let (mut grown, mut refined) = (vec![0; n], vec![0; n]);
        let most_coarse = (tuning::COARSE_BUNDLES_PER_ROOT * n.isqrt()).max(tuning::COARSE_BUNDLES);
        while start < windows.len() {
            let (mut n_bundles, mut end, mut least) = (1, start, f32::MAX);
            refined.fill(0);
            for window in windows[start..].iter().take(LONGEST_SPAN) {
                let is_new_word = std::mem::replace(&mut word, window.word()) != window.word();
                if is_new_word {
                    let (all, has_foreign) =
                        (panel.slots(word), panel.foreign(word).iter().any(|&bits| bits != 0));
                    words.clear();
                    words.extend(track.slots().map(|slot| all[slot]));
                    foreign.clear();
                    foreign.extend(
                        track
                            .slots()
                            .take_while(|_| has_foreign)
                            .map(|slot| u32::from(panel.is_foreign(word, slot))),
                    );
                }
                let (mut n_refined, first) = (n_bundles, window.columns().start % WORD);
                if !foreign.is_empty() && (is_new_word || end == start) {
                    n_refined = splitter.split(&mut refined, n_refined, &foreign, 0..1);
                }
                let last = first + window.columns().len();
                for bit in (first..last).step_by(Splitter::WIDEST) {
                    n_refined = splitter.split(
                        &mut refined,
                        n_refined,
                        &words,
                        bit..last.min(bit + Splitter::WIDEST),
                    );
                }
                let work = n_refined as f32 + HAPLOTYPE_COST * n as f32 / (end + 1 - start) as f32;
                least = least.min(work);
                let is_too_long = match grain {
                    Grain::Fine => work > SLACK * least || n_refined > usize::from(u16::MAX),
                    Grain::Coarse => n_refined > most_coarse,
                };
                if is_too_long && end > start {
                    break;
                }
                grown.copy_from_slice(&refined);
                (n_bundles, end) = (n_refined, end + 1);
            }
            let bundle_of = Vec::from_iter(grown.iter().map(|&bundle| bundle as u16));
            let (mut sizes, strings) = (vec![0.0; n_bundles], Vec::with_capacity(n_bundles * (end - start)));
            bundle_of.iter().for_each(|&bundle| sizes[usize::from(bundle)] += 1.0);
            let before = track.spans.last().filter(|_| grain == Grain::Coarse);
            let links = before.map_or(Vec::new(), |before| links(before, &bundle_of, n_bundles));
            track.spans.push(Span {
                windows: start..end,
                bundle_of,
                sizes,
                links,
                has_foreign: false,
                strings,
            });
            start = end;
        }
        track
    }

    /// The same track in other `slots`, without its strings.
    pub(super) fn moved(&self, slots: &Range<usize>) -> Track {
        let mut track = Track { slots: slots.clone(), ..self.clone() };
        track.spans.iter_mut().for_each(|span| span.strings.clear());
        track
    }

    /// The slot of each of its haplotypes.
    pub fn slots(&self) -> impl ExactSizeIterator<Item = usize> + use<> {
        self.slots.clone().step_by(self.stride)
    }

    /// The index of the span that has window `index`.
    pub fn span_at(&self, index: usize) -> usize {
        self.spans.partition_point(|span| span.windows.end <= index)
    }

    /// The most bundles in a span.
    pub fn most_bundles(&self) -> usize {
        self.spans.iter().map(|span| span.sizes.len()).max().unwrap_or(0)
    }

    pub(super) fn bytes(&self) -> usize {
        let lengths = |span: &Span| {
            span.bundle_of.len() + 2 * span.sizes.len() + 3 * span.links.len() + span.strings.len()
        };
        self.spans.iter().map(|span| size_of::<Span>() + 2 * lengths(span)).sum()
    }
}

/// Splits bundles by what their haplotypes spell.
#[derive(Default)]
struct Splitter {
    /// By bundle and a few alleles, the serial number of the new bundle. Those up to `last` are of earlier splits.
    serials: Vec<u32>,
    last: u32,
}

impl Splitter {
    /// The most columns of one split.
    const WIDEST: usize = 8;

    /// Splits `n_bundles` by these `bits` of their haplotypes' `words`, and returns how many there are then.
    fn split(&mut self, bundle_of: &mut [u32], n_bundles: usize, words: &[u32], bits: Range<usize>) -> usize {
        if self.last > u32::MAX / 2 {
            *self = Splitter::default();
        }
        let width = bits.len();
        self.serials.resize(self.serials.len().max(n_bundles << width), 0);
        let (before, mut last, serials) = (self.last, self.last, &mut self.serials[..]);
        for (bundle, word) in bundle_of.iter_mut().zip(words) {
            let serial = &mut serials
                [(*bundle as usize) << width | (word >> bits.start) as usize & ((1 << width) - 1)];
            // Whether a haplotype starts a bundle cannot be predicted.
            let is_new = *serial <= before;
            last += u32::from(is_new);
            *serial = std::hint::select_unpredictable(is_new, last, *serial);
            *bundle = *serial - before - 1;
        }
        self.last = last;
        (last - before) as usize
    }
}

fn links(before: &Span, bundle_of: &[u16], n_bundles: usize) -> Vec<[u16; 3]> {
    let (mut places, mut links) = (vec![u16::MAX; before.sizes.len() * n_bundles], Vec::<[u16; 3]>::new());
    for (&from, &to) in before.bundle_of.iter().zip(bundle_of) {
        let place = &mut places[usize::from(from) * n_bundles + usize::from(to)];
        if *place == u16::MAX {
            *place = links.len() as u16;
            links.push([from, to, 0]);
        }
        links[usize::from(*place)][2] += 1;
    }
    links.shrink_to_fit();
    links
}
