//! The panel with its repeats taken out, so that copying costs little more from many haplotypes than from few.
//!
//! Over a *span* of a few windows, most of a population's haplotypes are the same as some others. Each such set is a
//! *bundle*. In one window, a bundle spells one of the *strings* of alleles that the whole panel has there. A *track*
//! is a population's spans along the chromosome.

mod track;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

pub(crate) use self::track::{Grain, Span, Track};
use super::panel::Panel;
use super::windows::Window;

/// Set in a string's number where the bundle is in a foreign segment.
pub(crate) const FOREIGN: u16 = 1 << 15;

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub(crate) struct Bundles {
    /// By population, for each [`Grain`] in turn.
    tracks: Vec<Track>,
    /// Each window's strings, the commonest first, and the haplotypes that spell them.
    #[serde(with = "compact")]
    strings: Vec<[u32; 2]>,
    #[serde(with = "compact")]
    starts: Vec<u32>,
}

impl Bundles {
    /// No window may have [`FOREIGN`] strings or more.
    pub fn new(panel: &Panel, windows: &[Window]) -> Bundles {
        let wanted = [Grain::Fine, Grain::Coarse]
            .map(|grain| panel.populations.iter().map(move |slots| (grain, slots)));
        let wanted = Vec::from_iter(wanted.into_iter().flatten());
        let tracks = wanted.into_par_iter().map(|(grain, slots)| Track::new(panel, slots, windows, grain));
        Bundles::of_tracks(tracks.collect(), panel, windows)
    }

    /// Gives the `tracks` their strings.
    fn of_tracks(mut tracks: Vec<Track>, panel: &Panel, windows: &[Window]) -> Bundles {
        let (mut strings, mut starts) = (Vec::new(), vec![0]);
        // For each track, its span and a slot of each bundle.
        let mut places = vec![(usize::MAX, Vec::new()); tracks.len()];
        let (mut table, mut found, mut ranks) = (Vec::new(), Vec::<[u32; 3]>::new(), Vec::new());
        for (index, window) in windows.iter().enumerate() {
            for (track, (at, slots)) in tracks.iter().zip(&mut places) {
                if track.spans.get(*at).is_none_or(|span| span.windows.end == index) {
                    *at = at.wrapping_add(1);
                    slots.resize(track.spans[*at].sizes.len(), 0);
                    track
                        .slots()
                        .zip(&track.spans[*at].bundle_of)
                        .for_each(|(slot, &bundle)| slots[usize::from(bundle)] = slot);
                }
            }
            let n_bundles: usize = places.iter().map(|(_, slots)| slots.len()).sum();
            table.clear();
            table.resize((n_bundles + 1).next_power_of_two(), u16::MAX);
            found.clear();
            let (words, foreign) =
                (panel.slots(window.word()), panel.foreign(window.word()).iter().any(|&bits| bits != 0));
            for (track, (at, slots)) in tracks.iter_mut().zip(&places) {
                let (span, weight) = (&mut track.spans[*at], u32::from(track.grain == Grain::Fine));
                for (&slot, size) in slots.iter().zip(&span.sizes) {
                    let number = look_up(&mut table, &mut found, words[slot] & window.mask());
                    let is_foreign = foreign && panel.is_foreign(window.word(), slot);
                    found[usize::from(number)][1] += weight * *size as u32;
                    span.has_foreign |= is_foreign;
                    span.strings.push(number | if is_foreign { FOREIGN } else { 0 });
                }
            }
            found.sort_unstable_by_key(|&[alleles, count, _]| u64::from(!count) << 32 | u64::from(alleles));
            ranks.resize(found.len(), 0);
            found.iter().zip(0..).for_each(|(string, rank)| ranks[string[2] as usize] = rank);
            for (track, (at, slots)) in tracks.iter_mut().zip(&places) {
                for number in track.spans[*at].strings.iter_mut().rev().take(slots.len()) {
                    *number = ranks[usize::from(*number & !FOREIGN)] | *number & FOREIGN;
                }
            }
            strings.extend(found.iter().map(|&[alleles, count, _]| [alleles, count]));
            starts.push(strings.len() as u32);
        }
        Bundles { tracks, strings, starts }
    }

    /// Those of some `populations` alone, which make up the `panel`.
    pub fn only(&self, populations: &[usize], panel: &Panel, windows: &[Window]) -> Bundles {
        let of_grain = |grain| {
            populations
                .iter()
                .zip(&panel.populations)
                .map(move |(&one, slots)| self.tracks(grain)[one].moved(slots))
        };
        Bundles::of_tracks(
            [Grain::Fine, Grain::Coarse].into_iter().flat_map(of_grain).collect(),
            panel,
            windows,
        )
    }

    /// By population.
    pub fn tracks(&self, grain: Grain) -> &[Track] {
        let (fine, coarse) = self.tracks.split_at(self.tracks.len() / 2);
        if grain == Grain::Fine { fine } else { coarse }
    }

    /// The alleles of each string of window `index`, and the haplotypes that spell it.
    #[inline(always)]
    pub fn strings(&self, index: usize) -> &[[u32; 2]] {
        &self.strings[self.starts[index] as usize..self.starts[index + 1] as usize]
    }

    pub fn bytes(&self) -> usize {
        8 * self.strings.len() + 4 * self.starts.len() + self.tracks.iter().map(Track::bytes).sum::<usize>()
    }
}

/// The number of the string with these `alleles`, by open addressing. A new one is added to `found`, which has each
/// one's alleles, count and number.
#[inline]
fn look_up(table: &mut [u16], found: &mut Vec<[u32; 3]>, alleles: u32) -> u16 {
    let mut at = (u64::from(alleles).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as usize;
    loop {
        at &= table.len() - 1;
        match found.get(usize::from(table[at])) {
            Some(string) if string[0] == alleles => return table[at],
            Some(_) => at += 1,
            None => {
                table[at] = found.len() as u16;
                found.push([alleles, 0, table[at].into()]);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::genotypes::ForeignSegment;
    use crate::twin::sample;

    #[test]
    fn bundles_spell_every_haplotype() {
        let (mut reference, _) = sample(1, &[60, 2], 500);
        reference.foreign.push(ForeignSegment { haplotype: 7, columns: 64..200 });
        let panel = Panel::new(&reference);
        let windows = crate::reference::windows::cut(&reference.cm, &reference.sites, 0.02, &[]);
        let bundles = Bundles::new(&panel, &windows);
        for track in &bundles.tracks {
            let spans = &track.spans;
            assert!(spans.iter().flat_map(|span| span.windows.clone()).eq(0..windows.len()));
            for (span, index) in
                spans.iter().flat_map(|span| span.windows.clone().map(move |index| (span, index)))
            {
                let (word, strings) = (windows[index].word(), bundles.strings(index));
                assert_eq!(strings.iter().map(|string| string[1]).sum::<u32>(), 124);
                for (slot, &bundle) in track.slots().zip(&span.bundle_of) {
                    let number = span.strings(index)[bundle as usize];
                    assert_eq!(
                        strings[(number & !FOREIGN) as usize][0],
                        panel.slots(word)[slot] & windows[index].mask()
                    );
                    assert_eq!(number >= FOREIGN, panel.is_foreign(word, slot));
                }
            }
        }
        assert!(bundles.tracks(Grain::Coarse)[0].most_bundles() <= crate::tuning::COARSE_BUNDLES);
    }
}
