//! Cohorts and references as users have them: ancient, of mixed histories, mislabelled, related, or saved.

use std::collections::HashMap;

use alloy::simulate::{Haplotype, Scenario};
use driftmix::simulated;

use super::{Admixed, POPULATIONS, REFERENCE, even_mixture, lot, percent_exact};

impl Admixed {
    pub(super) fn samples(&self) -> Vec<HashMap<String, String>> {
        self.sandbox.table("out/samples.tsv")
    }

    /// Writes the reference again. `call` makes a genotype of a person, a marker and the true alleles.
    fn write_reference(&self, mut call: impl FnMut(usize, usize, [u8; 2]) -> String) {
        let reference = &self.simulation.reference;
        let vcf =
            simulated::vcf(&self.simulation.scenario, "R", reference.len() / 2, |text, person, marker| {
                *text += &call(person, marker, [0, 1].map(|side| reference[2 * person + side][marker]));
            });
        self.sandbox.write("ref.vcf", vcf);
    }

    /// Writes the query and the reference as the simulation now has them.
    fn rewrite(&self) {
        self.sandbox.write("ref.vcf", simulated::reference_vcf(&self.simulation));
        self.sandbox.write("unphased.vcf", simulated::query_vcf(&self.simulation, false));
    }
}

/// One allele at random, written twice, or no call.
fn one_allele(person: usize, marker: usize, alleles: [u8; 2], missing: f64) -> String {
    let allele = alleles[usize::from(lot(person, marker) < 0.5)];
    if lot(person + 1000, marker) < missing { "./.".to_owned() } else { format!("{allele}/{allele}") }
}

pub(super) fn number(row: &HashMap<String, String>, heading: &str) -> f64 {
    row[heading].parse().unwrap_or_else(|_| panic!("{heading} in {row:?}"))
}

#[test]
fn pseudo_haploid_inbred_and_diploid_people_are_told_apart_in_one_file() {
    let mut data = Admixed::new(Scenario { n_founders: 8, n_people: 24, ..Scenario::default() }, 1);
    data.write_query("mixed.vcf", |person, marker, [a, b]| match person / 8 {
        0 => one_allele(person, marker, [a, b], 0.3),
        1 => format!("{a}/{a}"),
        _ => format!("{a}/{b}"),
    });
    data.simulation.truth[16..32].chunks_mut(2).for_each(|pair| pair[1] = pair[0].clone());
    data.run("mixed.vcf --write vcf");
    let (calls, samples) = (data.calls(), data.samples());
    for (nth, (ploidy, least)) in
        [("pseudo-haploid", 88.0), ("haploid", 97.0), ("diploid", 97.0)].into_iter().enumerate()
    {
        assert!(samples[8 * nth..][..8].iter().all(|row| row["ploidy"] == ploidy), "{samples:?}");
        let accuracy = percent_exact(&calls[16 * nth..][..16], &data.simulation.truth[16 * nth..][..16]);
        assert!(accuracy > least, "{ploidy}: {accuracy}");
    }
    data.run("mixed.vcf --ploidy haploid");
    assert!(percent_exact(&data.calls()[..16], &data.simulation.truth[..16]) < 70.0);
}

#[test]
fn each_person_and_group_gets_a_date_of_their_own_and_the_unadmixed_none() {
    let scenario = |generations, shares: [f64; 2]| Scenario {
        n_chromosomes: 5,
        n_people: 8,
        n_founders: 8,
        generations,
        proportions: [shares.into(), shares.into()],
        ..Scenario::default()
    };
    // One seed gives one reference.
    let mut data = Admixed::new(scenario(6.0, [0.5, 0.5]), 2);
    for other in [scenario(40.0, [0.3, 0.7]), scenario(6.0, [1.0, 0.0])].map(|scenario| scenario.simulate(2))
    {
        data.simulation.query.extend(other.query);
        data.simulation.truth.extend(other.truth);
    }
    data.rewrite();
    let rows = (0..24).map(|person| format!("Q{person}\t{}\t3000\n", ["Young", "Old", "Pure"][person / 8]));
    data.sandbox.write("dates.tsv", "sample\tgroup\tyears_bp\n".to_owned() + &rows.collect::<String>());
    data.run("unphased.vcf --dates dates.tsv --generation-years 25");
    let (samples, groups) = (data.samples(), data.sandbox.table("out/group_dates.tsv"));
    assert!(
        samples[16..].iter().all(|row| row["generations"] == "NA" && row["undated"] == "unadmixed"),
        "{samples:?}"
    );
    for (name, people, truth) in [("Young", &samples[..8], 6.0), ("Old", &samples[8..16], 40.0)] {
        let covers = |row: &&HashMap<_, _>| {
            (number(row, "generations_low")..=number(row, "generations_high")).contains(&truth)
        };
        assert!(people.iter().filter(covers).count() >= 6, "{people:?}");
        let group = groups.iter().find(|row| row["group"] == name).unwrap();
        assert!((number(group, "generations") / truth - 1.0).abs() < 0.2, "{group:?}");
        assert!((number(group, "admixture_bp") - 3000.0 - 25.0 * number(group, "generations")).abs() < 2.0);
    }
}

#[test]
fn foreign_reference_people_are_named_and_relatives_are_not_copied() {
    let mut data = Admixed::new(Scenario { n_founders: 8, n_chromosomes: 2, ..Scenario::default() }, 3);
    let simulation = &mut data.simulation;
    // R0 is of the other population, and R1 is the admixed Q0.
    let others: Vec<Haplotype> = simulation.reference.drain(118..).collect();
    simulation.scenario.reference[1] -= 1;
    simulation.reference.splice(0..4, others.into_iter().chain(simulation.query[..2].iter().cloned()));
    data.sandbox.write("labels.tsv", simulated::labels(&data.simulation.scenario, &POPULATIONS));
    data.rewrite();
    assert!(data.accuracy("unphased.vcf") > 97.0);
    let people = data.sandbox.table("out/reference_samples.tsv");
    assert!(
        people[0]["status"] == "dropped"
            && people[0]["resembles"] == "B"
            && number(&people[0], "own_share") < 0.1
    );
    let own = data.simulation.truth[..2].concat().iter().filter(|&&population| population == 0).count()
        as f64
        / 12_000.0;
    assert!(
        (number(&people[1], "own_share") - own).abs() < 0.1 && people[1]["status"] != "used",
        "{people:?}"
    );
    assert!(people[2..].iter().all(|row| row["status"] == "used"), "{people:?}");
    let relatives = Vec::from_iter(data.samples().into_iter().map(|row| row["relatives"].clone()));
    assert!(relatives[0] == "R1" && relatives[1..].iter().all(|ids| ids == "NA"), "{relatives:?}");
    assert!(percent_exact(&data.calls()[..2], &data.simulation.truth[..2]) > 95.0);
}

#[test]
fn unphased_inbred_and_pseudo_haploid_references_serve() {
    let data = Admixed::new(Scenario { n_founders: 8, ..Scenario::default() }, 4);
    let phased = data.accuracy("unphased.vcf");
    for separator in ['/', '|'] {
        data.write_reference(|_, _, [a, b]| format!("{}{separator}{}", a.min(b), a.max(b)));
        let unphased = data.accuracy("unphased.vcf");
        assert!(unphased > phased - 1.0, "{unphased} against {phased}");
        assert!(data.fitted("warnings").to_string().contains("60 of 60 reference samples are unphased"));
    }
    data.write_reference(|person, marker, [a, _]| format!("{a}/{}", a ^ u8::from(marker == 10 * person)));
    assert!(data.accuracy("unphased.vcf") > phased - 1.0);
    assert_eq!(data.fitted("dropped")["reference_calls"], 60);
    for missing in [0.0, 0.5] {
        data.write_reference(|person, marker, alleles| one_allele(person, marker, alleles, missing));
        let sparse = data.accuracy("unphased.vcf");
        assert!(sparse > 85.0, "{missing}: {sparse}");
        assert!(data.fitted("warnings").to_string().contains("only its allele frequencies"));
    }
}

#[test]
fn a_missing_source_is_noticed_however_sparse_the_calls() {
    let proportions = [vec![0.2, 0.2, 0.6], vec![0.2, 0.2, 0.6]];
    let data = Admixed::new(Scenario { n_founders: 6, n_chromosomes: 4, proportions, ..even_mixture(3) }, 5);
    data.write_query("sparse.vcf", |person, marker, alleles| one_allele(person, marker, alleles, 0.5));
    let n_flagged = |query| {
        data.run(query);
        data.samples().iter().filter(|row| row["fits"] != "yes").count()
    };
    assert_eq!([n_flagged("unphased.vcf"), n_flagged("sparse.vcf")], [0, 0]);
    let labels = data.sandbox.text("labels.tsv");
    data.sandbox.write(
        "labels.tsv",
        String::from_iter(labels.split_inclusive('\n').filter(|line| !line.ends_with("C\n"))),
    );
    let flagged = [n_flagged("unphased.vcf"), n_flagged("sparse.vcf")];
    assert!(flagged.iter().all(|&count| count >= 14), "{flagged:?}");
    assert!(data.fitted("warnings").to_string().contains("fit no source population"));
}

#[test]
fn a_saved_model_serves_any_people_and_markers_alike() {
    let data =
        Admixed::new(Scenario { n_chromosomes: 2, n_markers: 1500, n_founders: 8, ..Scenario::default() }, 6);
    let sandbox = &data.sandbox;
    assert!(data.run("unphased.vcf --save-model panel.model").contains("holds the reference's haplotypes"));
    let (model, tracts) = (sandbox.bytes("panel.model"), sandbox.text("out/tracts.tsv"));
    sandbox.write("few.txt", "Q3\nQ9\n");
    sandbox.run("local unphased.vcf --model panel.model --keep few.txt -o few");
    let theirs =
        tracts.lines().filter(|line| ["sample\t", "Q3\t", "Q9\t"].iter().any(|id| line.starts_with(id)));
    assert!(sandbox.text("few/tracts.tsv").lines().eq(theirs));
    assert_eq!(sandbox.bytes("few/reference_samples.tsv"), sandbox.bytes("out/reference_samples.tsv"));

    // Without the chromosomes as they were built, they are built again.
    let header: serde_json::Value =
        serde_json::from_slice(model.split(|&byte| byte == b'\n').nth(1).unwrap()).unwrap();
    assert_eq!(header["built"].as_array().unwrap().len(), 2);
    let n_built: u64 = header["built"].as_array().unwrap().iter().filter_map(|length| length.as_u64()).sum();
    let mut blank = model[..model.len() - 8].to_vec();
    blank[model.len() - 8 - n_built as usize..].fill(0);
    let damaged = [&blank[..], &model[model.len() - 8..]].concat();
    sandbox.write("other.model", [&blank[..], &xxhash_rust::xxh3::xxh3_64(&blank).to_le_bytes()].concat());
    sandbox.run("local unphased.vcf --model other.model -o again");
    assert_eq!(sandbox.text("again/tracts.tsv"), tracts);

    let text = sandbox.text("unphased.vcf");
    let thinned =
        text.split_inclusive('\n').enumerate().filter(|(nth, line)| line.starts_with('#') || nth % 3 > 0);
    sandbox.write("thinned.vcf", String::from_iter(thinned.map(|(_, line)| line)));
    sandbox.run("local thinned.vcf --model panel.model -o few");
    for (thin, whole) in sandbox.table("few/global.tsv").iter().zip(sandbox.table("out/global.tsv")) {
        assert!((number(thin, "A") - number(&whole, "A")).abs() < 0.03, "{thin:?} against {whole:?}");
    }
    for query in ["thinned.vcf", ""] {
        sandbox.write("panel.model", "");
        data.run(&format!("{query} --save-model panel.model"));
        assert!(sandbox.bytes("panel.model") == model);
    }
    assert_eq!(sandbox.bytes("few/reference_samples.tsv"), sandbox.bytes("out/reference_samples.tsv"));

    sandbox.refuses(
        &format!("local unphased.vcf {REFERENCE} --save-model few.txt -o out"),
        &["few.txt", "not a model"],
    );
    let later = [b"driftmix local model 2", &model[22..]].concat();
    for (bytes, phrase) in [
        (&model[..model.len() - 9], "damaged"),
        (&damaged[..], "damaged"),
        (&later[..], "later driftmix"),
        (&b"Q3\n"[..], "not a model"),
    ] {
        sandbox.write("other.model", bytes);
        sandbox.refuses("local unphased.vcf --model other.model -o few", &["other.model", phrase]);
    }
}

#[test]
fn a_phased_persons_few_unphased_calls_go_to_the_population_that_has_the_allele() {
    let proportions = [vec![1.0, 0.0], vec![0.0, 1.0]];
    let mut data = Admixed::new(Scenario { proportions, n_markers: 1000, ..Scenario::default() }, 7);
    data.simulation
        .reference
        .iter_mut()
        .enumerate()
        .for_each(|(nth, haplotype)| haplotype[500] = u8::from(nth < 60));
    data.rewrite();
    data.write_query(
        "gap.vcf",
        |_, marker, [a, b]| if marker == 500 { "0/1".to_owned() } else { format!("{a}|{b}") },
    );
    data.run("gap.vcf --write tractor");
    let row = &super::outputs::rows(&data, "tractor.anc0.dosage.txt.gz")[501];
    assert!(row[5..].iter().all(|dosage| dosage == "1"), "{row:?}");
}

#[test]
fn a_large_cohort_is_sampled_from_the_whole_file() {
    let data = Admixed::new(
        Scenario { n_people: 270, n_markers: 300, n_founders: 8, generations: 30.0, ..Scenario::default() },
        8,
    );
    assert!(data.accuracy("unphased.vcf --threads 1") > 90.0);
    let tracts = data.sandbox.bytes("out/tracts.tsv");
    data.run("unphased.vcf --threads 3");
    assert!(data.sandbox.bytes("out/tracts.tsv") == tracts);
}
