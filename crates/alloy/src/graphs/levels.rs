//! The columns that each level of a graph holds.

use serde::{Deserialize, Serialize};

use super::graph::AlleleStrings;
use super::recursion::Marker;
use crate::genotypes::WORD;
use crate::reference::panel::Panel;
use crate::reference::windows::Direction;

/// The markers of each level of a chromosome's graphs.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub(crate) struct Levels {
    #[serde(with = "compact")]
    markers: Vec<Marker>,
    #[serde(with = "compact")]
    starts: Vec<u32>,
}

impl<M: IntoIterator<Item = Marker>> FromIterator<M> for Levels {
    fn from_iter<I: IntoIterator<Item = M>>(levels: I) -> Levels {
        let (mut markers, mut starts) = (Vec::new(), vec![0]);
        for level in levels {
            markers.extend(level);
            starts.push(markers.len() as u32);
        }
        Levels { markers, starts }
    }
}

impl Levels {
    pub fn len(&self) -> usize {
        self.starts.len() - 1
    }

    #[inline(always)]
    pub fn markers(&self, level: usize) -> &[Marker] {
        &self.markers[self.starts[level] as usize..self.starts[level + 1] as usize]
    }

    /// What the haplotypes in `slots` spell, with the levels in the order of `direction`.
    pub fn spell(&self, panel: &Panel, slots: &[usize], direction: Direction) -> AlleleStrings {
        let mut alleles = vec![0; self.len() * slots.len()];
        let mut widths = Vec::with_capacity(self.len());
        let (mut words, mut loaded) = (vec![0; slots.len()], usize::MAX);
        for (nth, spelled) in alleles.chunks_exact_mut(slots.len()).enumerate() {
            let markers = self.markers(direction.nth(nth, self.len()));
            widths.push(markers.len() as u8);
            for (index, marker) in markers.iter().enumerate() {
                let (word, bit) = (marker.column as usize / WORD, marker.column as usize % WORD);
                if std::mem::replace(&mut loaded, word) != word {
                    words
                        .iter_mut()
                        .zip(slots)
                        .for_each(|(copy, &slot)| *copy = panel.native_word(word, slot));
                }
                for (spelled, word) in spelled.iter_mut().zip(&words) {
                    *spelled |= ((word >> bit & 1) << index) as u8;
                }
            }
        }
        AlleleStrings { n_haplotypes: slots.len(), widths, alleles }
    }

    pub fn bytes(&self) -> usize {
        size_of_val(self.markers.as_slice()) + size_of_val(self.starts.as_slice())
    }
}
