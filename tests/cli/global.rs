//! What `driftmix global` finds in simulated data.

use crate::{
    dated::{Dated, ancient, group, largest_difference, matching, rmse},
    support::Sandbox,
};

const DATED: &str = "global data.bed --dates data.tsv -o out";

#[test]
fn dates_recover_the_ancestry_and_the_drift() {
    for seed in 1..=3 {
        let data = Dated::history(seed);
        let sandbox = data.sandbox();
        sandbox.run(&format!("{DATED} -k 3"));
        sandbox.run("global data.bed -k 3 -o undated");
        let [dated, undated] = ["out/K3.Q", "undated/K3.Q"].map(|q| rmse(&data.truth(), &sandbox.matrix(q)));
        assert!(dated < 0.04 && dated < 0.7 * undated, "{dated} with dates, {undated} without");
        let fit = &sandbox.json("out/run.json")["fits"][0];
        assert_eq!(fit["converged"], true);
        for ne in fit["ne"].as_array().unwrap() {
            assert!((ne.as_f64().unwrap() / Dated::NE).ln().abs() < 0.4, "N = {ne}");
        }
    }
}

#[test]
fn the_papers_settings_recover_the_ancestry_too() {
    let data = Dated::history(1);
    let sandbox = data.sandbox();
    for flags in ["--drift uniform", "--ne 2500", "--method dystruct-2019 --drift uniform --ne 2500"] {
        sandbox.run(&format!("{DATED} -k 3 {flags}"));
        let error = rmse(&data.truth(), &sandbox.matrix("out/K3.Q"));
        assert!(error < 0.07, "{flags}: {error}");
        let fit = &sandbox.json("out/run.json")["fits"][0];
        assert_eq!(fit["converged"], true, "{flags}");
        assert_eq!(fit["ne"][2] == 2500.0, flags.contains("--ne"));
    }
}

#[test]
fn without_dates_the_files_hold_a_maximum_of_the_likelihood() {
    let data = Dated::present(1);
    let sandbox = data.sandbox();
    let summary = sandbox.run("global data.bed -k 3 -o out");
    let (mut q, mut p) = (sandbox.matrix("out/K3.Q"), sandbox.matrix("out/K3.P"));
    let reported = sandbox.json("out/run.json")["fits"][0]["log_likelihood"].as_f64().unwrap();
    assert!(summary.contains(&format!("Loglikelihood: {reported:.6}")));
    let recomputed = expectation_maximisation(&data, &mut q, &mut p);
    assert!((recomputed - reported).abs() < 1.0, "{recomputed} from the files, {reported} reported");
    let climbed = (0..30).map(|_| expectation_maximisation(&data, &mut q, &mut p)).last().unwrap();
    assert!(climbed < recomputed + 1.0, "EM climbs from {recomputed} to {climbed}");
}

/// One step on both matrices. Returns the log-likelihood before it.
fn expectation_maximisation(data: &Dated, q: &mut [Vec<f64>], p: &mut [Vec<f64>]) -> f64 {
    let (mut log_likelihood, mut alleles) = (0.0, vec![[(1e-12, 1e-12); 3]; p.len()]);
    for (sample, theta) in data.samples.iter().zip(q) {
        let mut shares = [0.0; 3];
        for ((call, m), alleles) in sample.calls.iter().zip(&*p).zip(&mut alleles) {
            let (x, mixed) = (f64::from(call.unwrap()), (0..3).map(|j| theta[j] * m[j]).sum::<f64>());
            log_likelihood += x * mixed.ln() + (2.0 - x) * (1.0 - mixed).ln();
            for j in 0..3 {
                let counted = x * theta[j] * m[j] / mixed;
                let other = (2.0 - x) * theta[j] * (1.0 - m[j]) / (1.0 - mixed);
                alleles[j] = (alleles[j].0 + counted, alleles[j].1 + other);
                shares[j] += (counted + other) / (2 * sample.calls.len()) as f64;
            }
        }
        *theta = shares.map(|share| share / shares.iter().sum::<f64>()).into();
    }
    for (m, alleles) in p.iter_mut().zip(alleles) {
        // At a fixed locus rounding could take a mixture past 1.
        *m = alleles.map(|(counted, other)| (counted / (counted + other)).min(1.0 - 1e-10)).into();
    }
    log_likelihood
}

#[test]
fn threads_do_not_change_a_byte() {
    let sandbox = Dated::history(1).sandbox();
    for threads in [1, 3] {
        sandbox.run(&format!("global data.bed --dates data.tsv -k 2-3 --threads {threads} -o {threads}"));
    }
    for name in ["K2.Q", "K2.P", "K3.Q", "K3.P", "K3.model", "K3.ancestry.tsv"] {
        assert!(sandbox.bytes(&format!("1/{name}")) == sandbox.bytes(&format!("3/{name}")), "{name}");
    }
}

#[test]
fn the_counted_allele_and_the_sample_order_do_not_matter() {
    let mut data = Dated::history(2);
    let sandbox = data.sandbox();
    sandbox.run(&format!("{DATED} -k 3"));
    let mut expected = sandbox.matrix("out/K3.Q");
    (0..data.loci.len()).step_by(2).for_each(|locus| data.swap_alleles(locus));
    for row in 0..expected.len() {
        let other = row * 7919 % expected.len();
        expected.swap(row, other);
        data.samples.swap(row, other);
    }
    data.save(&sandbox, "data");
    sandbox.run(&format!("{DATED} -k 3"));
    let change = largest_difference(&expected, &sandbox.matrix("out/K3.Q"));
    assert!(change < 0.01, "{change}");
}

#[test]
fn hidden_calls_choose_k_and_are_fitted_in_the_end() {
    let sandbox = Dated::history(3).sandbox();
    let summary = sandbox.run(&format!("{DATED} -k 1-4 --cv=3"));
    let record = sandbox.json("out/run.json");
    assert_eq!(record["best_k"], 3);
    let errors = [0, 1, 2].map(|index| record["fits"][index]["cv_error"].as_f64().unwrap());
    assert!(errors[0] > errors[1] && errors[1] > errors[2]);
    assert!(summary.contains(&format!("CV error (K=3): {:.5}", errors[2])));
    assert!(sandbox.matrix("out/K1.Q").iter().all(|row| row == &[1.0]));
    assert_eq!(matching(&sandbox.matrix("out/K3.Q"), &sandbox.matrix("out/K4.Q")), [0, 1, 2]);

    sandbox.run("global data.bed --dates data.tsv -k 3 -o alone");
    // Without 2% of its calls a sample would move by a seventh of its error, about 0.004.
    let change = rmse(&sandbox.matrix("alone/K3.Q"), &sandbox.matrix("out/K3.Q"));
    assert!(change < 0.002, "{change}");
}

#[test]
fn labels_fix_the_components_and_their_order() {
    let data = Dated::history(1);
    let sandbox = data.sandbox();
    let labels = data.samples[..48].iter().map(|sample| format!("{}\t{}\n", sample.id, sample.group));
    sandbox.write("labels.tsv", labels.collect::<String>());
    sandbox.run(&format!("{DATED} --supervised labels.tsv"));
    let q = sandbox.matrix("out/K3.Q");
    assert_eq!(sandbox.json("out/run.json")["populations"], serde_json::json!(["G0", "G1", "G2"]));
    assert!((0..48).all(|row| q[row][row / 16] > 0.9999));
    assert!(rmse(&data.truth(), &q) < 0.04);
    sandbox.run(&format!("{DATED} --supervised labels.tsv --ne 1000,2000,3000"));
    assert_eq!(sandbox.json("out/run.json")["fits"][0]["ne"], serde_json::json!([1000.0, 2000.0, 3000.0]));
    sandbox.refuses(&format!("{DATED} --supervised labels.tsv -k 4"), &["K must be 3"]);
}

#[test]
fn four_equal_groups_in_three_components_have_several_modes() {
    let alone = |j| group(25, 0, &std::array::from_fn::<_, 4, _>(|i| f64::from(u8::from(i == j))));
    let sandbox = Dated::simulate((0..4).map(alone).collect(), 3000, 1).sandbox();
    sandbox.run("global data.bed -k 3 -o out");
    let modes = sandbox.json("out/run.json")["fits"][0]["modes"].as_array().unwrap().clone();
    assert_eq!(modes.iter().map(|mode| mode["starts"].as_u64().unwrap()).sum::<u64>(), 5);
    assert!(modes[0]["screening_objective"].as_f64() >= modes[1]["screening_objective"].as_f64());
    let other = sandbox.matrix(&format!("out/{}", modes[1]["file"].as_str().unwrap()));
    assert!(largest_difference(&sandbox.matrix("out/K3.Q"), &other) > 0.2);
}

#[test]
fn trajectories_follow_the_named_allele_and_are_least_sure_where_calls_are_few() {
    let mut data = Dated::simulate(vec![ancient(6, 200, &[1.0]), group(100, 0, &[1.0])], 1000, 1);
    for sample in &mut data.samples {
        sample.calls[0] = Some(if sample.years_bp > 0 { 0 } else { 2 });
    }
    let sandbox = data.sandbox();
    sandbox.run(&format!("{DATED} -k 1 --ne 100 --trajectories"));
    let rows = sandbox.table("out/K1.trajectories.tsv");
    assert_eq!(rows.len(), 2 * sandbox.json("out/run.json")["variants"].as_u64().unwrap() as usize);
    let number = |row: usize, column: &str| rows[row][column].parse::<f64>().unwrap();
    assert_eq!([&rows[0]["variant"], &rows[0]["allele"], &rows[0]["years_bp"]], ["rs1000", "G", "5000.0"]);
    assert!(number(0, "frequency1") < 0.3 && number(1, "frequency1") > 0.95);
    let total = |first| (first..rows.len()).step_by(2).map(|row| number(row, "variance1")).sum::<f64>();
    assert!(total(0) > 10.0 * total(1));
}

#[test]
fn the_largest_k_gives_proportions() {
    let sandbox =
        Dated::simulate(vec![ancient(30, 100, &[0.3; 4]), group(40, 0, &[0.3; 4])], 500, 1).sandbox();
    let summary = sandbox.run(&format!("{DATED} -k 64 --restarts 1 --max-passes 1"));
    assert!(summary.contains("NOT converged"));
    for row in sandbox.matrix("out/K64.Q") {
        assert!(row.len() == 64 && (row.iter().sum::<f64>() - 1.0).abs() < 1e-3);
    }
}

#[test]
fn the_demo_finds_its_three_populations_and_spares_other_folders() {
    let sandbox = Sandbox::new();
    sandbox.run("demo");
    assert_eq!(sandbox.json("driftmix-demo/global/run.json")["best_k"], 3);
    sandbox.refuses("demo -o .", &["holds other files"]);
}
