//! FLARE's VCF, with the ancestry of each allele.

use std::io::Write;

use formats::variant::Variant;

use crate::{
    calls::Call,
    text::{Text, push_code},
};

pub(crate) fn push_row(variant: Variant, calls: &[Call], text: &mut Text) {
    let (Variant { chrom, pos, id, reference, alternate }, row) = (variant, &mut text.plain);
    _ = write!(row, "{chrom}\t{pos}\t{id}\t{reference}\t{alternate}\t.\t.\t.\tGT:AN1:AN2");
    for &Call { ploidy, alleles, ancestries, .. } in calls {
        if let (2, Some([a @ 0..10, b @ 0..10]), [c @ 0..10, d @ 0..10]) = (ploidy, alleles, ancestries) {
            row.extend([b'\t', b'0' + a, b'|', b'0' + b, b':', b'0' + c, b':', b'0' + d]);
            continue;
        }
        let mut push = |separator, code: Option<u8>| {
            row.push(separator);
            match code {
                Some(code) => push_code(row, code),
                None => row.push(b'.'),
            }
        };
        // Readers of FLARE's layout count on two alleles, so a haploid's second is written as missing.
        push(b'\t', alleles.map(|alleles| alleles[0]));
        push(b'|', alleles.filter(|_| ploidy == 2).map(|alleles| alleles[1]));
        (0..2).for_each(|side| push(b':', (side < ploidy).then_some(ancestries[usize::from(side)])));
    }
    text.end_row();
}
