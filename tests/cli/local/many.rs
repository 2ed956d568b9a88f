//! So many populations that each person gets shortlists of them.

use super::outputs::rows;
use super::*;

const N: usize = 14;

/// Three populations contribute, and the last has a short tract in some people.
fn few_of_many(seed: u64) -> Admixed {
    let mut shares = vec![0.0; N];
    (shares[1], shares[6], shares[11], shares[N - 1]) = (0.4, 0.3, 0.27, 0.03);
    let proportions = [shares.clone(), shares];
    let scenario =
        Scenario { n_markers: 1500, n_people: 24, generations: 20.0, proportions, ..even_mixture(N) };
    Admixed::new(Scenario { reference: vec![20; N], ..scenario }, seed)
}

#[test]
fn a_rare_population_among_many_is_found_and_the_posteriors_name_it() {
    let data = few_of_many(1);
    let accuracy = data.accuracy("unphased.vcf --write pairs,fb");
    assert!(accuracy > 82.0, "{accuracy}");
    let (calls, truth) = (data.calls(), &data.simulation.truth);
    let pair = |all: &[Haplotype], person: usize, marker: usize| {
        let [a, b] = [0, 1].map(|side| usize::from(all[2 * person + side][marker]));
        [a.min(b), a.max(b)]
    };
    let places = (0..24).flat_map(|person| (0..1500).map(move |marker| (person, marker)));
    let rare = Vec::from_iter(places.filter(|&(person, marker)| pair(truth, person, marker)[1] == N - 1));
    let n_found = rare.iter().filter(|&&(person, marker)| pair(&calls, person, marker)[1] == N - 1).count();
    assert!(n_found as f64 > 0.7 * rare.len() as f64 && rare.len() > 500, "{n_found} of {}", rare.len());

    let pairs = rows(&data, "pairs.tsv.gz");
    for row in &pairs[1..] {
        let posteriors = Vec::from_iter(row[5..].iter().map(|cell| cell.parse::<f64>().unwrap()));
        assert!((posteriors.iter().sum::<f64>() - 1.0).abs() < 2e-3);
        if let Some(sure) = posteriors.iter().position(|&posterior| posterior > 0.6) {
            let marker = row[2].parse::<usize>().unwrap() / MARKER_BP - 1;
            let called = pair(&calls, row[0][1..].parse().unwrap(), marker);
            assert_eq!(pairs[0][5 + sure], called.map(|one| POPULATIONS[one]).join("/"));
        }
    }
    for line in data.sandbox.text("out/ancestry.fb.tsv").lines().skip(2) {
        let cells = Vec::from_iter(line.split('\t').map(|cell| cell.parse::<f64>().unwrap()));
        for (posteriors, haplotype) in cells[4..].chunks(N).zip(&calls) {
            assert!((posteriors.iter().sum::<f64>() - 1.0).abs() < 2e-3);
            assert!(posteriors[usize::from(haplotype[cells[3] as usize])] > 0.01);
        }
    }
}

#[test]
fn shortlists_serve_every_kind_of_calls_and_depend_on_nobody_else() {
    let data = few_of_many(2);
    data.write_query("kinds.vcf", |person, marker, [a, b]| match person % 3 {
        0 => format!("{a}/{b}"),
        1 => format!("{a}|{b}"),
        _ => format!("{0}/{0}", if lot(person, marker) < 0.5 { a } else { b }),
    });
    let accuracy = data.accuracy("kinds.vcf --save-model panel.model --threads 1");
    assert!(accuracy > 73.5, "{accuracy}");
    data.sandbox.write("few.txt", "Q3\nQ7\nQ20\n");
    data.sandbox.run("local kinds.vcf --model panel.model --keep few.txt --threads 3 -o few");
    for name in ["tracts.tsv", "samples.tsv"] {
        let all = data.sandbox.text(&format!("out/{name}"));
        let is_kept =
            |line: &&str| ["sample\t", "Q3\t", "Q7\t", "Q20\t"].iter().any(|id| line.starts_with(id));
        let few = data.sandbox.text(&format!("few/{name}"));
        assert_eq!(Vec::from_iter(few.lines()), Vec::from_iter(all.lines().filter(is_kept)));
    }
    let accuracy = data.accuracy("unphased.vcf --gene-flow continuous");
    assert!(accuracy > 78.0, "{accuracy}");
}
