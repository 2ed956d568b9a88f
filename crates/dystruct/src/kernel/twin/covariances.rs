//! The covariances within a panel, and with pools.

use super::{Case, assert_near, every_level};
use crate::kernel::{
    pairs::{PairSums, add_pairs, triangle_place},
    pools::{Member, Pool, PoolSums, Pooling},
};

impl Case {
    /// Each of a row's loci: `z` and `√h`, or `None` where it is missing or too rare.
    fn standardised(&self, row: usize, softening: f64) -> Vec<Option<(f64, f64)>> {
        let at = |(x, &mean): (&Option<f64>, &f32)| {
            let (mean, variance) = (f64::from(mean), f64::from(mean * (1.0 - mean)));
            let scale = (variance + softening).sqrt().recip();
            Some((((*x)? / self.ploidy(row) - mean) * scale, variance.sqrt() * scale)).filter(|_| mean > 0.01)
        };
        self.calls[row].iter().zip(self.block.mean.iter()).map(at).collect()
    }

    /// `Σ z·z` and `Σ h` of two rows.
    fn products(&self, a: usize, b: usize, softening: f64) -> (f64, f64) {
        let pairs = self.standardised(a, softening).into_iter().zip(self.standardised(b, softening));
        pairs
            .filter_map(|(a, b)| a.zip(b))
            .fold((0.0, 0.0), |sums, (a, b)| (sums.0 + a.0 * b.0, sums.1 + a.1 * b.1))
    }

    /// `Σ z₁·z₂` of a diploid's two alleles.
    fn allele_products(&self, row: usize, softening: f64) -> f64 {
        let product = |(x, &mean): (&Option<f64>, &f32)| {
            let (mean, x) = (f64::from(mean), x.filter(|_| mean > 0.01)?);
            Some((x.min(1.0) - mean) * (x - x.min(1.0) - mean) / (mean * (1.0 - mean) + softening))
        };
        self.calls[row].iter().zip(self.block.mean.iter()).filter_map(product).sum()
    }

    fn with_a_rare_allele(mut self) -> Self {
        self.block.mean[77] = 0.004;
        self
    }
}

#[test]
fn pairs_are_summed_over_the_usable_sites_that_both_have() {
    for case in Case::awkward().take(3).map(Case::with_a_rare_allele) {
        let rows: Vec<u32> = (0..case.row_order.n_rows() as u32).filter(|row| row % 5 > 1).collect();
        for mut scratch in every_level() {
            let mut sums = PairSums::default();
            add_pairs(&case.block, &case.row_order, &rows, &mut scratch, &mut sums);
            for (i, a) in rows.iter().map(|&row| row as usize).enumerate() {
                for (j, &b) in rows[..=i].iter().enumerate() {
                    let (products, shared) = case.products(a, b as usize, 0.0);
                    // Five deviations of the error that rounding each `z` to 1/256 leaves.
                    let squares = case.products(a, a, 0.0).0 + case.products(b as usize, b as usize, 0.0).0;
                    assert_near(sums.products.get(triangle_place(i, j)), products, 0.008 * squares.sqrt());
                    assert_near(sums.shared.get(triangle_place(i, j)), shared, 1e-9);
                }
                let own = case.products(a, a, 0.0).0;
                assert_near(
                    sums.within.get(i),
                    if case.ploidy(a) == 2.0 { own - case.allele_products(a, 0.0) } else { 0.0 },
                    1e-3,
                );
            }
        }
    }
}

#[test]
fn pools_give_weighted_sums_over_pairs_of_different_samples() {
    const SOFTENING: f64 = 0.25;
    for case in Case::awkward().filter(|case| case.k < 11).map(Case::with_a_rare_allele) {
        let (k, n_rows) = (case.k, case.row_order.n_rows());
        let member = |pool: usize, (place, weight)| Member { row: (pool + 11 * place) as u32, weight };
        let members: Vec<Vec<Member>> = (0..k)
            .map(|pool| [0.5, 0.3, 0.2].into_iter().enumerate().map(|slot| member(pool, slot)).collect())
            .collect();
        let weighted = |a: &[Member], b: &[Member], with_self: bool| {
            let pairs = a
                .iter()
                .flat_map(|a| b.iter().map(move |b| (a, b)))
                .filter(|(a, b)| with_self || a.row != b.row);
            pairs.fold((0.0, 0.0), |sums, (a, b)| {
                let (products, weights) = case.products(a.row as usize, b.row as usize, SOFTENING);
                let weight = f64::from(a.weight * b.weight);
                (sums.0 + weight * products, sums.1 + weight * weights)
            })
        };
        let pooling = Pooling { block: &case.block, row_order: &case.row_order, softening: SOFTENING as f32 };
        for mut scratch in every_level() {
            let (pools, mut sums) = (pooling.gather(&members, &scratch), PoolSums::default());
            pooling.measure(&pools, &members[..1], &mut scratch, &mut sums);
            let check = |got: (f64, f64), expected: (f64, f64)| {
                assert_near(got.0, expected.0, 1e-3);
                assert_near(got.1, expected.1, 1e-3);
            };
            check(sums.within_groups.get(0), weighted(&members[0], &members[0], false));
            for (a, b) in (0..k).flat_map(|a| (0..=a).map(move |b| (a, b))) {
                check(sums.among_pools.get(a * k + b), weighted(&members[a], &members[b], false));
            }
            for row in (0..n_rows).step_by(4) {
                let alone = [Member { row: row as u32, weight: 1.0 }];
                (0..k).for_each(|j| {
                    check(sums.with_pools.get(row * k + j), weighted(&alone, &members[j], true))
                });
                check(sums.own.get(row), case.products(row, row, SOFTENING));
                if case.ploidy(row) == 2.0 {
                    assert_near(sums.allele_products.get(row), case.allele_products(row, SOFTENING), 1e-3);
                }
            }
        }
    }
}

#[test]
fn stored_pools_lose_their_members_calls_and_keep_their_covariances() {
    let members = [(0..12).map(|row| Member { row, weight: (row + 7) as f32 / 150.0 }).collect::<Vec<_>>()];
    let (mut scratch, [mut exact, mut stored]) =
        (every_level().pop().unwrap(), [(); 2].map(|()| PoolSums::default()));
    for seed in 0..200 {
        let case = Case::new(1, &[13], 256, 0.2, seed);
        let pooling = Pooling { block: &case.block, row_order: &case.row_order, softening: 0.2 };
        let pool = pooling.gather(&members, &scratch)[0];
        for [value, _, _, step] in (0..256).map(|locus| pool.stored(locus, 0)) {
            let steps = (2.0 * value - 1.0) * 10.0 / step;
            assert_near(steps, steps.round().into(), 1e-3);
        }
        pooling.measure(&[pool], &[], &mut scratch, &mut exact);
        pooling.measure(
            &[Pool::from_stored((0..256).map(|locus| pool.stored(locus, 0)))],
            &[],
            &mut scratch,
            &mut stored,
        );
    }
    for of in [|sums: &PoolSums| sums.among_pools.get(0), |sums: &PoolSums| sums.with_pools.get(12)] {
        assert_near(of(&stored).0 / of(&stored).1, of(&exact).0 / of(&exact).1, 0.004);
    }
}
