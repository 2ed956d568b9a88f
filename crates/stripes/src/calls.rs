//! Everyone's alleles and ancestries at one marker.

use crate::{
    Marker, Seat, Stripe,
    dosages::{self, UncertainCall},
};

/// One person's haplotypes at a marker. Only the first `ploidy` count.
#[derive(Clone, Copy)]
pub(crate) struct Call {
    pub ploidy: u8,
    is_pseudo_haploid: bool,
    pub alleles: Option<[u8; 2]>,
    pub ancestries: [u8; 2],
    /// If the alleles are in doubt, the chance that each is allele 1.
    pub expected: Option<[f32; 2]>,
}

impl Call {
    /// The copies of `allele` that each haplotype has or is expected to have, unless the call is missing.
    #[inline]
    pub fn copies(&self, allele: u8) -> Option<[f32; 2]> {
        let called = || Some(self.alleles?.map(|called| f32::from(called == allele)));
        self.expected.or_else(called).filter(|_| self.ploidy > 0)
    }

    /// Visits the ancestry and the copies of `allele` of each haplotype that counts towards its frequencies. A
    /// pseudo-haploid call is one allele, and its ancestry is known only where both copies have the same.
    #[inline]
    pub fn count(&self, allele: u8, mut visit: impl FnMut(usize, f32)) {
        let (Some(copies), [first, second]) = (self.copies(allele), self.ancestries) else { return };
        let n = if self.is_pseudo_haploid { u8::from(first == second) } else { self.ploidy };
        (0..usize::from(n).min(2)).for_each(|side| visit(self.ancestries[side].into(), copies[side]));
    }
}

/// The calls at one marker after another.
#[derive(Default)]
pub(crate) struct Calls {
    /// By person.
    pub all: Vec<Call>,
    /// Those in doubt, and whose they are.
    uncertain: Vec<UncertainCall>,
    owners: Vec<usize>,
}

impl Calls {
    /// If it `wants_dosages` and the marker has two alleles, calls that are in doubt get expected ones.
    pub fn decode(&mut self, stripe: &Stripe, marker: &Marker, wants_dosages: bool) {
        let call = |seat: Seat, alleles| Call {
            ploidy: seat.ploidy,
            is_pseudo_haploid: seat.is_pseudo_haploid(),
            alleles,
            ancestries: stripe.ancestries(seat, marker.window),
            expected: None,
        };
        self.all.clear();
        let &[without, with] = &marker.codes[..] else {
            return self
                .all
                .extend(stripe.people.iter().map(|&seat| call(seat, of_columns(stripe, marker, seat))));
        };
        let code = |is_set| if is_set { with } else { without };
        let alleles = |seat| {
            stripe.alleles(seat, marker.columns.start).map(|[first, second]| [code(first), code(second)])
        };
        self.all.extend(stripe.people.iter().map(|&seat| call(seat, alleles(seat))));
        if wants_dosages && marker.is_biallelic {
            self.expect(stripe, marker);
        }
    }

    fn expect(&mut self, stripe: &Stripe, marker: &Marker) {
        self.uncertain.clear();
        self.owners.clear();
        for (person, &seat) in stripe.people.iter().enumerate().filter(|(_, seat)| seat.is_uncertain()) {
            let Some(mut likelihoods) = stripe.likelihoods(seat, marker.columns.start) else { continue };
            if marker.codes[1] == 0 {
                likelihoods.reverse();
            }
            self.uncertain.push(UncertainCall { ancestries: self.all[person].ancestries, likelihoods });
            self.owners.push(person);
        }
        if self.owners.is_empty() {
            return;
        }
        let mut sure = vec![[0.0; 2]; stripe.n_populations];
        for (call, _) in self.all.iter().zip(&stripe.people).filter(|(_, seat)| !seat.is_uncertain()) {
            call.count(1, |ancestry, copies| {
                sure[ancestry] = [sure[ancestry][0] + copies, sure[ancestry][1] + 1.0]
            });
        }
        let frequencies = dosages::frequencies(&sure, &self.uncertain);
        for (&person, call) in self.owners.iter().zip(&self.uncertain) {
            self.all[person].expected = Some(call.expected(&frequencies));
        }
    }
}

/// A person's alleles at a marker of any number of columns.
fn of_columns(stripe: &Stripe, marker: &Marker, seat: Seat) -> Option<[u8; 2]> {
    let mut alleles = [0; 2];
    for (column, allele) in marker.columns.clone().zip(1..) {
        for (side, is_set) in stripe.alleles(seat, column)?.into_iter().enumerate() {
            // Columns are phased one by one, so two alleles may have landed on one haplotype.
            let free = if alleles[side] == 0 { side } else { 1 - side };
            alleles[free] = if is_set { allele } else { alleles[free] };
        }
    }
    Some(alleles.map(|allele: usize| marker.codes[allele]))
}
