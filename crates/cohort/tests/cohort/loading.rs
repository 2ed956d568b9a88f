//! From files to a cohort: what is left out, and which faults matter.

use driftmix_cohort::dropped::Cause;
use driftmix_cohort::local::{self, LabelSource, MapSource, Survey};
use driftmix_cohort::{Cohort, Dates, Input, Result, Selection, Source};

use crate::support::{Genotypes, Scratch, VCF_HEADER, assert_refused};

fn load(scratch: &Scratch, name: &str, selection: Selection) -> Result<Cohort> {
    let input = Input { data: Source::Files(vec![scratch.path(name)]), selection, ..Input::default() };
    Cohort::load(&input, &scratch.path(""), 25.0)
}

/// A VCF of samples a, b and c, from records with spaces between their columns.
fn write_vcf(scratch: &Scratch, records: &str) {
    scratch.write("d.vcf", format!("{VCF_HEADER}\ta\tb\tc\n{}\n", records.replace(' ', "\t")));
}

const SOUND: &str = "1 1 sound A G . . . GT 0/0 0/1 1/1";

#[test]
fn a_fault_stops_a_run_only_in_a_record_that_is_used() {
    let scratch = Scratch::new();
    let many = format!("1 2 odd A {} . . . GT 0/0 0/1 1/1", ["G"; 300].join(","));
    for (record, cause) in [
        ("1 2 odd A <CNV> . . . CN 2 2 2", "line 4: the record has no GT"),
        ("1 2 odd A G . . . GT 0/0 0/1/1 0/0", "sample 2 has more than two alleles"),
        ("1 2 odd A G . . . GT 0/0 0/2 0/0", "sample 2 has allele 2"),
        ("1 2 odd A G . . . GT 0/0 0/1", "has 2 genotypes"),
        ("1 2 odd A G . . .", "ends before its genotypes"),
        ("1 x odd A G . . . GT 0/0 0/1 1/1", "'x' is not a position"),
        (&many, "254 alleles"),
    ] {
        write_vcf(&scratch, &format!("{SOUND}\n{record}"));
        assert_refused(load(&scratch, "d.vcf", Selection::default()), cause);
        let exclude = Selection { exclude: Some(scratch.write("list", "odd")), ..Selection::default() };
        assert_eq!(load(&scratch, "d.vcf", exclude).unwrap().kept_variants, [0]);
        write_vcf(&scratch, &format!("{SOUND}\nMT{}", &record[1..]));
        assert_eq!(load(&scratch, "d.vcf", Selection::default()).unwrap().kept_variants, [0]);
    }
}

#[test]
fn a_fault_stops_a_run_only_in_a_sample_that_is_used() {
    let scratch = Scratch::new();
    write_vcf(&scratch, "1 1 . A G . . . GT 0/0 0/1/1/1 0/1\n1 2 . A G . . . GT 1/1 junk 0/1");
    let remove = |id| Selection { remove: Some(scratch.write("list", id)), ..Selection::default() };
    assert_eq!(load(&scratch, "d.vcf", remove("b")).unwrap().n_calls, [2, 2]);
    assert_refused(load(&scratch, "d.vcf", remove("a")), "sample 2 has more than two alleles");

    Genotypes::random(4, 30, 1).write(&scratch, "d");
    scratch.write("d.ind", "a M g\nb M g\nc M g\nb M g\n");
    assert_refused(load(&scratch, "d.geno", remove("a")), "duplicate sample ID 'b' (samples 2 and 4)");
    assert_eq!(load(&scratch, "d.geno", remove("b")).unwrap().n_samples(), 2);
    scratch.write("d.ind", "a M g\nb M Ignore\nc M g\nb M g\n");
    assert_eq!(load(&scratch, "d.geno", Selection::default()).unwrap().n_samples(), 3);
}

#[test]
fn the_file_itself_leaves_out_failed_records_and_negative_positions() {
    let scratch = Scratch::new();
    Genotypes::random(40, 4, 2).write(&scratch, "d");
    let records = "1 1 a A G PASS\n1 2 b A G q10;s50\n1 -3 c A G .\n24 4 d A G .\n";
    std::fs::remove_file(scratch.path("d.bim")).unwrap();
    scratch.write(
        "d.pvar",
        format!("##chrSet=<ID=1,autosomePairCt=26,X,Y>\n#CHROM POS ID REF ALT FILTER\n{records}"),
    );
    let causes = |selection| load(&scratch, "d.bed", selection).unwrap().dropped.variants;
    assert_eq!(
        causes(Selection::default()),
        [None, Some(Cause::FailedFilter), Some(Cause::NegativePosition), None]
    );
    let selection = Selection { keep_filtered: true, autosomes: Some(22), ..Selection::default() };
    assert_eq!(
        causes(selection.clone()),
        [None, None, Some(Cause::NegativePosition), Some(Cause::NotAutosomal)]
    );
    let only_y = causes(Selection { chromosomes: vec!["chrY".into()], ..selection });
    assert_eq!((only_y[0], only_y[3]), (Some(Cause::NotExtracted), None));
}

#[test]
fn groups_come_from_a_package_or_a_table_in_time_for_the_lists() {
    let scratch = Scratch::new();
    write_vcf(&scratch, SOUND);
    scratch.write("POSEIDON.yml", "genotypeData: {format: VCF, genoFile: d.vcf}\njannoFile: d.janno\n");
    scratch.write("d.janno", "Poseidon_ID\tGroup_Name\tDate_BC_AD_Median\tAADR_Date_Mean_BP\na\tNorth;x\t0\t1950\nb\tSouth\tn/a\tn/a\nc\tNorth\t-50\t2000\n");
    let keep = Selection { keep: Some(scratch.write("list", "North")), ..Selection::default() };
    assert_eq!(load(&scratch, "", keep.clone()).unwrap().years_bp.unwrap(), [1950.0, 2000.0]);
    assert_refused(load(&scratch, "", Selection::default()), "sample 'b' has no date");

    let selection = Selection {
        groups: Some(scratch.write("groups", "sample,group\nb,North\nc,north\nx,South")),
        ..keep
    };
    let input = Input {
        data: Source::Files(vec![scratch.path("")]),
        dates: Dates::None,
        selection,
        ..Input::default()
    };
    let cohort = Cohort::load(&input, &scratch.path(""), 25.0).unwrap();
    assert_eq!((cohort.n_samples(), &*cohort.sample(1).id), (2, "b"));
}

#[test]
fn local_ancestry_leaves_out_what_no_tract_can_run_along() {
    let scratch = Scratch::new();
    let places = (1..=30).map(|pos| ("1", pos)).chain([
        ("scaffold1", 5),
        ("scaffold2", 5),
        ("scaffold2", 9),
        ("0", 7),
    ]);
    let records = places.map(|(chrom, pos)| {
        format!("{chrom}\t{pos}\tv{chrom}_{pos}\tA\tG\t.\t.\t.\tGT\t0|1\t1|0\t0|0\t1|1\n")
    });
    let path = scratch.write("d.vcf", format!("{VCF_HEADER}\ta\tb\tc\td\n{}", records.collect::<String>()));
    let input = local::Input {
        query: Some(Source::Files(vec![path.clone()])),
        reference: Source::Files(vec![path]),
        labels: LabelSource::Table {
            path: scratch.write("labels", "a A\nb A\nc B\nd B\ngone B"),
            column: None,
        },
        map: MapSource::Files(vec![scratch.write("map", "1 . 0 1\n1 . 5 30\n")]),
        ..local::Input::default()
    };
    let (inputs, _) = Survey::new(&input, None, &()).unwrap().pack(&scratch.path("")).unwrap();
    assert_eq!(inputs.genome.n_markers(), 30);
    assert_eq!(
        inputs.query.dropped.variants[30..],
        [Cause::LoneMarker, Cause::Unmapped, Cause::Unmapped, Cause::Unmapped].map(Some)
    );
}
