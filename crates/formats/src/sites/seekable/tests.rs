//! Reading in pieces against reading in order.

use std::path::PathBuf;

use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

use super::*;
use crate::bgzip;
use crate::genotypes::GenotypeFile;
use crate::sites::SiteReader;
use crate::variant::Variants;

const N_SAMPLES: usize = 30;

/// Records of many lengths, with blank lines and both line endings among them.
fn text(chrom: &str, rng: &mut ChaCha8Rng) -> String {
    let ids = String::from_iter((0..N_SAMPLES).map(|sample| format!("\ts{sample}")));
    let mut text =
        format!("##fileformat=VCFv4.2\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT{ids}\n");
    for pos in 1..200 {
        let (filter, info) =
            (["PASS", "low"][usize::from(pos % 17 == 0)], "x".repeat(rng.random_range(1..900)));
        text += &format!("{chrom}\t{pos}\tv{pos}\tA\tC,G\t.\t{filter}\t{info}\tGT");
        text.extend((0..N_SAMPLES).map(|_| ["\t0|1", "\t2/0", "\t./.", "\t1"][rng.random_range(0..4)]));
        text += ["\n", "\n", "\r\n", "\n\n"][rng.random_range(0..4)];
    }
    text
}

/// In blocks that end anywhere, and often just after a newline.
fn compressed(text: &str, rng: &mut ChaCha8Rng) -> Vec<u8> {
    let (mut blocks, mut rest) = (Vec::new(), text.as_bytes());
    while !rest.is_empty() {
        let line = memchr::memchr(b'\n', rest).map_or(rest.len(), |at| at + 1);
        let length = if rng.random() { line } else { rng.random_range(1..2000).min(rest.len()) };
        blocks.extend(bgzip::compress(rest.split_off(..length).unwrap()));
    }
    [&blocks[..], &bgzip::END].concat()
}

fn list(paths: &[PathBuf], stretch_bytes: u64) -> Option<(Seekable, Variants, Vec<Address>)> {
    let set = FileSet::open(GenotypeFile::locate_all(paths).unwrap()).unwrap();
    let (files, mut catalog) = Seekable::of_any_size(&set, &Wanted::default(), stretch_bytes)?;
    catalog.stretches().to_vec().iter().try_for_each(|stretch| catalog.add(files.list(stretch)?))?;
    let (variants, addresses) = catalog.finish();
    Some((files, variants, addresses))
}

#[test]
fn stretches_of_any_length_give_the_records_that_reading_in_order_does() {
    let (folder, rng) = (tempfile::tempdir().unwrap(), &mut ChaCha8Rng::seed_from_u64(1));
    let paths = ["1.vcf", "2.vcf.gz"].map(|name| folder.path().join(name));
    std::fs::write(&paths[0], text("1", rng)).unwrap();
    std::fs::write(&paths[1], compressed(&text("2", rng), rng)).unwrap();
    let (expected, mut reader) = SiteReader::survey(GenotypeFile::locate_all(&paths).unwrap()).unwrap();
    let mut site = Site::default();
    let sites = Vec::from_iter(std::iter::from_fn(|| reader.read(&mut site).unwrap().then(|| site.clone())));
    for stretch_bytes in [401, 1000, 7777, 1 << 20] {
        let (files, variants, addresses) = list(&paths, stretch_bytes).unwrap();
        assert_eq!(variants, expected);
        for (index, &address) in addresses.iter().enumerate() {
            let is_followed = addresses.get(index + 2).is_some_and(|&later| address.leads_to(later, 1));
            let n_skipped = 2 * usize::from(is_followed && index % 2 == 0);
            assert_eq!(
                *files.read_from(address).unwrap().read_after(n_skipped).unwrap(),
                sites[index + n_skipped]
            );
        }
    }
}

#[test]
fn files_that_are_out_of_the_ordinary_are_left_to_be_read_in_order() {
    let (folder, rng) = (tempfile::tempdir().unwrap(), &mut ChaCha8Rng::seed_from_u64(2));
    let (path, whole) = (folder.path().join("d.vcf.gz"), text("1", rng));
    let is_listed = |bytes: &[u8]| {
        std::fs::write(&path, bytes).unwrap();
        list(std::slice::from_ref(&path), 3000).is_some()
    };
    let calls = "\t0|1".repeat(N_SAMPLES);
    let with = |head: &str| format!("{whole}{head}{calls}\n");
    assert!(is_listed(&compressed(&with("1\t500\t.\tA\tC\t.\t.\t.\tGT"), rng)));
    for head in [
        "1\t500\t.\tA\tC\t.\t.\t.\tGT:PS",
        "1\t500\t.\tA\t<*>\t.\t.\tEND=600\tGT",
        "1\tx\t.\tA\tC\t.\t.\t.\tGT",
    ] {
        assert!(!is_listed(&compressed(&with(head), rng)), "{head}");
    }
    assert!(!is_listed(&compressed(whole.trim_end(), rng)));
    assert!(!is_listed(compressed(&whole, rng).strip_suffix(&bgzip::END).unwrap()));
}
