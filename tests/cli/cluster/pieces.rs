//! A large local query is read in pieces, by threads or by the workers that see it.

use std::fmt::Write as _;

use alloy::simulate::Scenario;
use driftmix::simulated;
use formats::bgzip;

use super::{Running, WORKER, assert_same_bytes};
use crate::local::Admixed;

const FLAGS: &str = "--reference ref.vcf --labels labels.tsv --map genetic.map --write vcf --remove few";
const FILES: [&str; 4] = ["tracts.tsv", "samples.tsv", "ancestry.msp.tsv", "ancestry.anc.vcf.gz"];

/// Checks a `large` query against a `small` file of the same calls, which is read in order.
#[track_caller]
fn assert_read_alike(Admixed { sandbox, .. }: &Admixed, large: &str, small: &str, least_pieces: u64) {
    sandbox.write("few", "Q3\nQ50\n");
    sandbox.run(&format!("local {small} {FLAGS} -o alone"));
    sandbox.run(&format!("local {large} {FLAGS} -o out --threads 2"));
    assert_same_bytes(sandbox, &FILES);
    let coordinator = Running::coordinator(sandbox, &format!("local {large} {FLAGS} -o out"), 2);
    let _workers = ["", "--no-files"].map(|flag| Running::start(sandbox, flag, &format!("{WORKER} {flag}")));
    assert_eq!(coordinator.exits_with(0).matches("is sent its genotypes").count(), 1);
    assert_same_bytes(sandbox, &FILES);
    let record = &sandbox.json("out/run.json")["cluster"];
    assert!(record["pieces_read_by_workers"].as_u64() >= Some(least_pieces), "{record}");
}

#[test]
fn a_vcf_gives_the_same_in_pieces_and_a_fault_is_named_by_its_line() {
    // Three columns for each marker, so that some lie across the end of a tile.
    let scenario =
        Scenario { n_chromosomes: 2, n_markers: 900, n_alleles: 4, n_people: 400, ..Scenario::default() };
    let data = Admixed::new(scenario.clone(), 1);
    let vcf = simulated::vcf(&scenario, "Q", scenario.n_people, |text, person, marker| {
        let ([a, b], mut reads) =
            ([0, 1].map(|side| data.simulation.query[2 * person + side][marker]), [0; 4]);
        [a, b]
            .into_iter()
            .for_each(|allele| reads[usize::from(allele)] += if person % 100 == 0 { 1 } else { 15 });
        _ = write!(text, "{a}/{b}:{},{},{},{}", reads[0], reads[1], reads[2], reads[3]);
    });
    // Four bases would read the same on both strands.
    let as_insertions = |vcf: &str| vcf.replace("\tG,C,T\t", "\tAG,AC,AT\t");
    data.sandbox.write("ref.vcf", as_insertions(&data.sandbox.text("ref.vcf")));
    let vcf = as_insertions(&vcf);
    // Two records trade places, and one is left out.
    let mut lines = Vec::from_iter(vcf.lines().map(|line| line.replace("\tGT\t", "\tGT:AD\t") + "\n"));
    lines.swap(20, 700);
    lines[300] = lines[300].replace("\t.\t.\t.\t", "\t.\tlow\t.\t");
    data.sandbox.write("large.vcf", lines.concat());
    data.sandbox
        .write("small.vcf.gz", [&bgzip::compress(lines.concat().as_bytes())[..], &bgzip::END].concat());
    assert_read_alike(&data, "large.vcf --field AD", "small.vcf.gz --field AD", 4);

    lines[1500] = lines[1500].replacen("GT:AD\t", "GT:AD\tx", 1);
    data.sandbox.write("large.vcf", lines.concat());
    data.sandbox.refuses(&format!("local large.vcf {FLAGS} -o bad"), &["line 1501", "'Q0'"]);
}

#[test]
fn a_bed_gives_the_same_in_pieces() {
    let scenario = Scenario { n_markers: 500, n_people: 400, ..Scenario::default() };
    let data = Admixed::new(scenario.clone(), 2);
    // Each marker is followed by so many that the reference lacks.
    for (name, n_others) in [("small", 0), ("large", 170)] {
        let (mut bed, mut bim) = (vec![0x6c, 0x1b, 1], String::new());
        for marker in 0..scenario.n_markers {
            let code = |pair: &[Vec<u8>]| [3, 2, 0][usize::from(pair[0][marker] + pair[1][marker])];
            let byte = |four: &[Vec<u8>]| four.chunks(2).rev().fold(0, |byte, pair| byte << 2 | code(pair));
            bed.extend(Vec::from_iter(data.simulation.query.chunks(8).map(byte)));
            bed.resize(bed.len() + n_others * scenario.n_people / 4, 0xe4);
            let (chromosome, pos) = scenario.place(marker);
            bim.extend((pos..=pos + n_others).map(|pos| format!("{chromosome} . 0 {pos} G A\n")));
        }
        data.sandbox.write(&format!("{name}.bed"), bed);
        data.sandbox.write(&format!("{name}.bim"), bim);
        let fam = String::from_iter((0..scenario.n_people).map(|person| format!("0 Q{person} 0 0 0 -9\n")));
        data.sandbox.write(&format!("{name}.fam"), fam);
    }
    assert_read_alike(&data, "large.bed --min-overlap 0", "small.bed", 1);
}
