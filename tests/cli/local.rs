//! `driftmix local` on simulated people whose ancestry is known.

mod cohort;
mod extensions;
mod input;
mod low_depth;
mod many;
mod outputs;
mod real_cohorts;
mod tractor;

use alloy::simulate::{Haplotype, MARKER_BP, Scenario, Simulation};
use driftmix::simulated;

use crate::support::Sandbox;

const POPULATIONS: [&str; 14] = ["A", "B", "C", "D", "E", "F", "G", "H", "I", "J", "K", "L", "M", "N"];
const REFERENCE: &str = "--reference ref.vcf --labels labels.tsv --map genetic.map";

/// A simulation in a sandbox, with its people in `unphased.vcf` and `phased.vcf`.
pub struct Admixed {
    pub simulation: Simulation,
    pub sandbox: Sandbox,
}

impl Admixed {
    pub fn new(scenario: Scenario, seed: u64) -> Admixed {
        let (simulation, sandbox) = (scenario.simulate(seed), Sandbox::new());
        sandbox.write("ref.vcf", simulated::reference_vcf(&simulation));
        sandbox.write("labels.tsv", simulated::labels(&simulation.scenario, &POPULATIONS));
        sandbox.write("genetic.map", simulated::map(&simulation.scenario));
        sandbox.write("unphased.vcf", simulated::query_vcf(&simulation, false));
        sandbox.write("phased.vcf", simulated::query_vcf(&simulation, true));
        Admixed { simulation, sandbox }
    }

    /// Writes the people to `name`. `call` makes a genotype of a person, a marker and the true alleles.
    fn write_query(&self, name: &str, mut call: impl FnMut(usize, usize, [u8; 2]) -> String) {
        let Simulation { scenario, query, .. } = &self.simulation;
        let vcf = simulated::vcf(scenario, "Q", scenario.n_people, |text, person, marker| {
            *text += &call(person, marker, [0, 1].map(|side| query[2 * person + side][marker]));
        });
        self.sandbox.write(name, vcf);
    }

    /// Analyses a query, followed by any flags, into `out`. Returns the summary.
    #[track_caller]
    fn run(&self, query: &str) -> String {
        self.sandbox.run(&format!("local {query} {REFERENCE} -o out"))
    }

    /// Each haplotype's ancestry at each marker, from `ancestry.msp.tsv`.
    fn calls(&self) -> Vec<Haplotype> {
        let mut calls = vec![Vec::new(); self.simulation.truth.len()];
        for row in self.sandbox.text("out/ancestry.msp.tsv").lines().skip(2) {
            let cells: Vec<&str> = row.split('\t').collect();
            let (start, n_markers): (usize, usize) = (cells[1].parse().unwrap(), cells[5].parse().unwrap());
            assert_eq!(start / MARKER_BP - 1, calls[0].len() % self.simulation.scenario.n_markers);
            for (haplotype, code) in calls.iter_mut().zip(&cells[6..]) {
                haplotype.resize(haplotype.len() + n_markers, code.parse().unwrap());
            }
        }
        calls
    }

    /// The percent of markers whose unordered ancestry pair a run gets right.
    #[track_caller]
    fn accuracy(&self, query: &str) -> f64 {
        self.run(query);
        percent_exact(&self.calls(), &self.simulation.truth)
    }

    fn fitted(&self, name: &str) -> serde_json::Value {
        self.sandbox.json("out/run.json")[name].take()
    }
}

fn percent_exact(calls: &[Haplotype], truth: &[Haplotype]) -> f64 {
    let pairs = |haplotypes: &[Haplotype]| -> Vec<(u8, u8)> {
        let alleles = haplotypes.chunks(2).flat_map(|pair| pair[0].iter().zip(&pair[1]));
        alleles.map(|(&a, &b)| (a.min(b), a.max(b))).collect()
    };
    let (calls, truth) = (pairs(calls), pairs(truth));
    assert_eq!(calls.len(), truth.len());
    100.0 * calls.iter().zip(&truth).filter(|(call, truth)| call == truth).count() as f64 / truth.len() as f64
}

/// People who have an equal share of each of `n` populations.
fn even_mixture(n: usize) -> Scenario {
    let shares = vec![1.0 / n as f64; n];
    Scenario { reference: vec![30; n], proportions: [shares.clone(), shares], ..Scenario::default() }
}

/// A number from 0 to 1 that looks random, and is the same whenever a call is asked about.
fn lot(person: usize, marker: usize) -> f64 {
    let mixed = ((person as u64) << 32 | marker as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) as f64 / u64::MAX as f64
}

#[test]
fn unphased_people_get_their_ancestry_and_their_history() {
    let shares = vec![0.6, 0.3, 0.1];
    let scenario = Scenario {
        n_chromosomes: 3,
        generations: 12.0,
        proportions: [shares.clone(), shares.clone()],
        ..even_mixture(3)
    };
    let data = Admixed::new(scenario, 1);
    let accuracy = data.accuracy("unphased.vcf");
    assert!(accuracy > 95.0, "{accuracy}");
    let generations = data.fitted("generations").as_f64().unwrap();
    assert!((generations / 12.0 - 1.0).abs() < 0.3, "{generations}");
    for (name, share) in POPULATIONS.iter().zip(shares) {
        assert!((data.fitted("proportions")[name].as_f64().unwrap() - share).abs() < 0.06);
    }
    assert_eq!(data.fitted("warnings"), serde_json::json!([]));
}

#[test]
fn ten_populations_are_told_apart() {
    let accuracy = Admixed::new(Scenario { n_markers: 1500, ..even_mixture(10) }, 2).accuracy("unphased.vcf");
    assert!(accuracy > 92.0, "{accuracy}");
}

#[test]
fn a_larger_panel_does_not_win_by_its_size() {
    let scenario = Scenario { reference: vec![12, 150], n_founders: 100, n_people: 32, ..even_mixture(2) };
    let data = Admixed::new(scenario, 3);
    data.run("unphased.vcf");
    let share = |haplotypes: &[Haplotype]| {
        let all = haplotypes.concat();
        all.iter().map(|&population| f64::from(population)).sum::<f64>() / all.len() as f64
    };
    let (called, truth) = (share(&data.calls()), share(&data.simulation.truth));
    assert!((called - truth).abs() < 0.08, "{called} for {truth}");
}

#[test]
fn the_published_method_is_best_at_a_middle_scale_and_on_informative_markers() {
    let data = Admixed::new(Scenario { reference: vec![50; 2], ..Scenario::default() }, 4);
    let published = |flags: &str| {
        data.accuracy(&format!(
            "unphased.vcf --method alloy-2013 --generations 8 --proportions 0.5,0.5 {flags}"
        ))
    };
    let standard = published("");
    assert!(standard > 85.0, "{standard}");
    assert_eq!(data.fitted("generations"), 8.0);
    for flags in ["--merge-scale 0", "--merge-scale 1000", "--marker-choice random"] {
        let other = published(flags);
        assert!(other < standard, "{flags}: {other} against {standard}");
    }
}

#[test]
fn threads_and_the_order_of_unphased_alleles_change_no_byte() {
    let data =
        Admixed::new(Scenario { n_chromosomes: 2, n_markers: 600, n_people: 90, ..even_mixture(3) }, 5);
    data.write_query("ordered.vcf", |_, _, [a, b]| format!("{a}/{b}"));
    let files = |query: &str| {
        data.run(&format!("{query} --write pairs,vcf,fb"));
        [
            "ancestry.msp.tsv",
            "tracts.tsv",
            "global.tsv",
            "pairs.tsv.gz",
            "ancestry.anc.vcf.gz",
            "ancestry.fb.tsv",
        ]
        .map(|name| data.sandbox.bytes(&format!("out/{name}")))
    };
    let expected = files("unphased.vcf --threads 1");
    assert!(files("unphased.vcf --threads 3") == expected);
    assert!(files("ordered.vcf --threads 2") == expected);
}
