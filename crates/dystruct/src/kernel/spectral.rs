//! The product that principal components are found with: `Z·Zᵀ·Ω`, for standardised calls `Z`.

use fearless_simd::prelude::*;
use serde::{Deserialize, Serialize};

use super::{
    block::{BLOCK_LOCI, Block, Lanes},
    holdout::HoldoutMask,
    sums::merge_fields,
    tile::{self, Scratch, TILE_ROWS, Tile, run_kernel},
    totals::Totals,
};
use crate::{
    model::rows::{Calling, Row, RowOrder},
    tuning,
};

/// What the product reads.
pub(crate) struct Product<'a> {
    pub block: &'a Block,
    pub row_order: &'a RowOrder,
    pub mask: &'a HoldoutMask,
    /// Ω, rows × `width`.
    pub vectors: &'a [f32],
    pub width: usize,
}

/// What it returns.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ProductSums {
    /// Rows × width.
    pub(crate) products: Totals,
    /// The diagonal of `Z·Zᵀ`.
    pub(crate) norms: Totals,
    pub(crate) alleles: Totals,
}
merge_fields!(ProductSums: products, norms, alleles);

impl Product<'_> {
    pub fn run(&self, scratch: &mut Scratch, sums: &mut ProductSums) {
        run_kernel!(scratch.level, multiply(self, scratch, sums));
    }
}

#[inline(always)]
fn multiply<S: Simd, const V: usize>(
    simd: S,
    input: &Product,
    scratch: &mut Scratch,
    sums: &mut ProductSums,
) {
    let Scratch { tile, products, loadings, .. } = scratch;
    let &Product { block, row_order, mask, vectors, width } = input;
    sums.products.cover(vectors.len());
    sums.alleles.cover(row_order.n_rows());
    sums.norms.cover(row_order.n_rows());
    products.resize(TILE_ROWS * width, 0.0);
    loadings.clear();
    loadings.resize(width, Lanes::ZERO);
    let scale = Lanes(block.mean.map(|mean| (mean * (1.0 - mean) + tuning::RARE_VARIANCE).sqrt().recip()));
    for has_loadings in [false, true] {
        for (index, vectors) in vectors.chunks(TILE_ROWS * width).enumerate() {
            let first = index * TILE_ROWS;
            tile.load_coefficients(vectors, width);
            let (_, alleles) = tile.load_calls(block, row_order, mask, &[], first);
            let norms = standardise(simd, tile, input, first, &scale);
            if has_loadings {
                tile::sum_over_loci::<S, V>(simd, tile, loadings, products);
                sums.products.add(first * width, &products[..vectors.len()]);
                sums.alleles.add(first, &alleles[..tile.n_rows]);
                sums.norms.add(first, &norms[..tile.n_rows]);
            } else {
                tile::sum_over_rows::<S, V>(simd, &tile.coefficients, tile.rows(), loadings);
            }
        }
    }
}

/// Fills the tile's values with `(x − n·mean)·scale`, 0 where missing, and returns the rows' norms.
#[inline(always)]
fn standardise<S: Simd>(
    simd: S,
    tile: &mut Tile,
    input: &Product,
    first: usize,
    scale: &Lanes,
) -> [f32; TILE_ROWS] {
    let Product { block, row_order, .. } = input;
    let zero = S::f32s::splat(simd, 0.0);
    let mut norms = [0.0; TILE_ROWS];
    for (row, norm) in norms.iter_mut().enumerate() {
        let mut squares = zero;
        let uncertain = match (row < tile.n_rows).then(|| row_order.calling(Row(first + row))) {
            Some(Calling::Uncertain(kind)) => {
                Some((&block.uncertain[row_order.slot(Row(first + row))], kind))
            }
            _ => None,
        };
        for vector in 0..BLOCK_LOCI / S::f32s::LEN {
            let offset = vector * S::f32s::LEN;
            let ((mut x, missing), mean) =
                (tile.calls[row].decode(simd, offset), tile::load(simd, &block.mean, offset));
            if let Some((likelihoods, kind)) = uncertain {
                x = likelihoods.decode(simd, offset).frequency(simd, mean, kind).0 * tile.ploidy[row];
            }
            let centred = mean.mul_add(-tile.ploidy[row], x);
            let z = missing.select(zero, centred * tile::load(simd, scale, offset));
            squares = z.mul_add(z, squares);
            tile::store::<S>(z, &mut tile.values[row], offset);
        }
        *norm = squares.reduce_sum();
    }
    norms
}
