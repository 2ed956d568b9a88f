//! Coordinators and workers, as processes on real sockets. Faults in mid-run are in `checks/`.

mod checkpoints;
mod guards;
mod pieces;

use std::{
    fs::{self, File},
    io::{Read, Write},
    net::TcpStream,
    os::unix::fs::PermissionsExt,
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use alloy::simulate::Scenario;
use driftmix::simulated;

use crate::{dated::Dated, support::Sandbox};

const FIT: &str = "global data.bed --dates data.tsv -k 2-3 --restarts 2 --no-diagnostics";
const FILES: [&str; 5] = ["K2.Q", "K2.P", "K3.Q", "K3.P", "K3.ancestry.tsv"];
const WORKER: &str = "worker --access-file access --threads 1";

/// A process in the background, which is killed if a test fails.
struct Running<'a> {
    sandbox: &'a Sandbox,
    log: String,
    child: Child,
}

impl<'a> Running<'a> {
    fn start(sandbox: &'a Sandbox, name: &str, line: &str) -> Self {
        let log = format!("{name}.log");
        let file = File::create(sandbox.path(&log)).unwrap();
        let child = sandbox.command(line).stdout(Stdio::null()).stderr(file).spawn().unwrap();
        Self { sandbox, log, child }
    }

    fn coordinator(sandbox: &'a Sandbox, line: &str, n_workers: usize) -> Self {
        let flags = format!("--workers {n_workers} --listen 127.0.0.1:0 --access-file access");
        let coordinator = Self::start(sandbox, "coordinator", &format!("{line} {flags}"));
        coordinator.await_log("workers can join");
        coordinator
    }

    fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.child.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    fn log(&self) -> String {
        self.sandbox.text(&self.log)
    }

    #[track_caller]
    fn await_log(&self, phrase: &str) {
        assert!(eventually(|| self.log().contains(phrase)), "no {phrase:?} in: {}", self.log());
    }

    /// Returns the log.
    #[track_caller]
    fn exits_with(mut self, code: i32) -> String {
        assert!(eventually(|| self.child.try_wait().unwrap().is_some()), "it hangs: {}", self.log());
        assert_eq!(self.child.wait().unwrap().code(), Some(code), "{}", self.log());
        self.log()
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        _ = (self.child.kill(), self.child.wait());
    }
}

fn eventually(mut condition: impl FnMut() -> bool) -> bool {
    let started = Instant::now();
    while !condition() {
        if started.elapsed() > Duration::from_secs(120) {
            return false;
        }
        thread::sleep(Duration::from_millis(2));
    }
    true
}

fn sandbox_with_data() -> Sandbox {
    let sandbox = Sandbox::new();
    Dated::history(1).save(&sandbox, "data");
    sandbox
}

/// Runs a job to its end, and returns the coordinator's log.
fn run_on_workers(sandbox: &Sandbox, line: &str, n_workers: usize) -> String {
    let coordinator = Running::coordinator(sandbox, line, n_workers);
    let workers: Vec<_> =
        (0..n_workers).map(|n| Running::start(sandbox, &format!("worker{n}"), WORKER)).collect();
    let log = coordinator.exits_with(0);
    workers.into_iter().for_each(|worker| drop(worker.exits_with(0)));
    log
}

#[track_caller]
fn assert_same_bytes(sandbox: &Sandbox, files: &[&str]) {
    for file in files {
        assert!(
            sandbox.bytes(&format!("alone/{file}")) == sandbox.bytes(&format!("out/{file}")),
            "{file} differs"
        );
    }
}

#[test]
fn global_gives_the_same_bytes_on_any_number_of_workers() {
    let sandbox = sandbox_with_data();
    for line in [FIT, &FIT.replace("--dates data.tsv", "--max-passes 12")] {
        sandbox.run(&format!("{line} -o alone"));
        for (n_workers, flags) in [(1, ""), (2, ""), (5, ""), (5, "--fan-out 2")] {
            let log = run_on_workers(&sandbox, &format!("{line} -o out {flags}"), n_workers);
            assert_same_bytes(&sandbox, &FILES);
            assert!(!log.contains("cannot reach"), "{log}");
            let record = &sandbox.json("out/run.json")["cluster"];
            assert_eq!((&record["workers_joined"], &record["retries"]), (&n_workers.into(), &0.into()));
        }
    }
}

#[test]
fn workers_with_a_thread_for_each_block_fit_whole_starts_to_the_same_bytes() {
    let (sandbox, line) = (sandbox_with_data(), "global data.bed -k 3 --restarts 3 --no-diagnostics");
    sandbox.run(&format!("{line} -o alone"));
    let coordinator = Running::coordinator(&sandbox, &format!("{line} -o out"), 3);
    let worker = WORKER.replace("--threads 1", "--threads 32");
    let flags = [("a", ""), ("b", ""), ("c", "--no-files")];
    let _workers = flags.map(|(name, flag)| Running::start(&sandbox, name, &format!("{worker} {flag}")));
    coordinator.exits_with(0);
    assert_same_bytes(&sandbox, &FILES[2..]);
    assert_eq!(sandbox.json("out/run.json")["cluster"]["whole_starts"], 3);
}

#[test]
fn likelihoods_give_the_same_bytes_on_workers() {
    let sandbox = Sandbox::new();
    sandbox.run("demo -o demo");
    let line = "global demo/data/ancient.bed --merge demo/data/cemetery.vcf -k 2-3 --restarts 2";
    assert!(sandbox.run(&format!("{line} -o alone")).contains("8 from likelihoods"));
    run_on_workers(&sandbox, &format!("{line} -o out"), 2);
    assert_same_bytes(&sandbox, &FILES);
}

#[test]
fn workers_read_the_files_that_they_see_and_are_sent_the_rest() {
    let mut data = Dated::history(1);
    // Few reads leave gaps, and miss heterozygotes.
    for (locus, call) in data.samples[120].calls.iter_mut().enumerate() {
        *call = [None, *call, call.map(|copies| copies & 2), call.map(|copies| (copies + 1) & 2)][locus % 4];
    }
    let sandbox = data.sandbox();
    sandbox.write("few", "S3\nS50\n");
    let line = format!("{FIT} --remove few");
    assert!(sandbox.run(&format!("{line} -o alone")).contains("1 low-depth diploid"));
    let coordinator = Running::coordinator(&sandbox, &format!("{line} -o out"), 2);
    let _workers = ["", "--no-files"].map(|flag| Running::start(&sandbox, flag, &format!("{WORKER} {flag}")));
    assert_eq!(coordinator.exits_with(0).matches("is sent its genotypes").count(), 1);
    assert_same_bytes(&sandbox, &FILES);
    let record = &sandbox.json("out/run.json")["cluster"];
    assert!(record["blocks_sent"] != 0 && record["blocks_read_by_workers"] != 0, "{record}");
}

#[test]
fn a_worker_that_is_killed_or_joins_late_changes_no_byte() {
    let (sandbox, line) = (sandbox_with_data(), FIT.replace("2-3", "2-4"));
    sandbox.run(&format!("{line} -o alone"));
    let is_replayed = |flags: &str| {
        let coordinator = Running::coordinator(&sandbox, &format!("{line} -o out --verbose {flags}"), 2);
        let [first, _second] = ["first", "second"].map(|name| Running::start(&sandbox, name, WORKER));
        coordinator.await_log("pass=2 ");
        drop(first);
        let _late = Running::start(&sandbox, "late", WORKER);
        coordinator.exits_with(0);
        assert_same_bytes(&sandbox, &FILES);
        sandbox.json("out/run.json")["cluster"]["replays"] != 0
    };
    for flags in ["", "--checkpoint-every 0.01 --fan-out 1"] {
        // A kill that falls between two fits leaves nothing to replay, and so is tried again.
        assert!((0..8).any(|_| is_replayed(flags)), "no kill led to a replay");
    }
}

/// A job that takes some seconds, with its results from one process.
fn long_job() -> (Sandbox, &'static str) {
    let (sandbox, line) = (sandbox_with_data(), "global data.bed -k 2-6 --restarts 2 --no-diagnostics");
    sandbox.run(&format!("{line} -o alone"));
    (sandbox, line)
}

#[test]
fn blocks_move_away_from_a_slow_worker_and_no_byte_changes() {
    let (sandbox, line) = long_job();
    let mut coordinator = Running::coordinator(&sandbox, &format!("{line} -o out"), 2);
    let [slow, _fast] = ["slow", "fast"].map(|name| Running::start(&sandbox, name, WORKER));
    coordinator.await_log("memory needed");
    while !coordinator.log().contains("moving blocks") {
        assert!(coordinator.child.try_wait().unwrap().is_none(), "{}", coordinator.log());
        slow.signal("STOP");
        thread::sleep(Duration::from_millis(200));
        slow.signal("CONT");
        // Without a turn of its own it would be frozen, not slow, and rightly given up.
        thread::sleep(Duration::from_millis(10));
    }
    coordinator.exits_with(0);
    assert_same_bytes(&sandbox, &FILES);
    assert_eq!(sandbox.json("out/run.json")["cluster"]["replays"], 0);
}

#[test]
fn a_worker_that_keeps_dying_waits_ever_longer() {
    let (sandbox, line) = long_job();
    let flags = "-o out --verbose --heartbeat-timeout 100";
    let coordinator = Running::coordinator(&sandbox, &format!("{line} {flags}"), 2);
    let [steady, mut dying] = ["steady", "dying"].map(|name| Running::start(&sandbox, name, WORKER));
    coordinator.await_log("pass=1 ");
    steady.signal("STOP");
    for id in 3..=6 {
        drop(dying);
        assert!(eventually(|| coordinator.log().matches("is lost").count() == id - 2));
        dying = Running::start(&sandbox, "dying", WORKER);
        coordinator.await_log(&format!("worker {id} replaces a lost one, and waits {} s", 1 << (id - 2)));
    }
    steady.signal("CONT");
    let log = coordinator.exits_with(0);
    assert_same_bytes(&sandbox, &FILES);
    assert_eq!(sandbox.json("out/run.json")["cluster"]["workers_lost"], 4, "{log}");
}

#[test]
fn local_gives_the_same_bytes_on_any_number_of_workers() {
    let (sandbox, scenario) =
        (Sandbox::new(), Scenario { n_chromosomes: 2, n_markers: 600, n_people: 100, ..Scenario::default() });
    let simulation = scenario.clone().simulate(1);
    sandbox.write("query.vcf", simulated::query_vcf(&simulation, false));
    sandbox.write("panel.vcf", simulated::reference_vcf(&simulation));
    sandbox.write("labels.tsv", simulated::labels(&scenario, &["North", "South"]));
    sandbox.write("genetic.map", simulated::map(&scenario));
    let line =
        "local query.vcf --reference panel.vcf --labels labels.tsv --map genetic.map --write pairs,vcf";
    sandbox.run(&format!("{line} -o alone"));
    for n_workers in [1, 2, 5] {
        run_on_workers(&sandbox, &format!("{line} -o out"), n_workers);
        assert_same_bytes(
            &sandbox,
            &["ancestry.msp.tsv", "tracts.tsv", "global.tsv", "pairs.tsv.gz", "ancestry.anc.vcf.gz"],
        );
        // Each chromosome is built, and has a stripe or more.
        assert!(sandbox.json("out/run.json")["cluster"]["chores"].as_u64() >= Some(4));
    }
    sandbox.refuses(&format!("{line} -o out --memory 1M"), &["this run needs", "the limit is 1 MB"]);
}

#[test]
fn a_local_model_that_will_not_fit_is_refused_before_it_is_built() {
    let scenario = Scenario { n_chromosomes: 4, n_markers: 9_000, n_people: 2, ..Scenario::default() };
    let sandbox = crate::local::Admixed::new(scenario, 1).sandbox;
    let line =
        "local unphased.vcf --reference ref.vcf --labels labels.tsv --map genetic.map -o out --verbose";
    let log = |flags: &str| {
        String::from_utf8(sandbox.command(&format!("{line} {flags}")).output().unwrap().stderr).unwrap()
    };
    let megabytes = |log: &str, before: &str| -> f64 {
        log.split_once(before).expect(log).1.split_once(" MB").unwrap().0.parse().unwrap()
    };
    let refused = log("--memory 1MB");
    assert!(!refused.contains("the model is built"), "{refused}");
    let ratio =
        megabytes(&refused, "will take about ") / megabytes(&log(""), "the model is built, and takes ");
    assert!((0.5..1.1).contains(&ratio), "{ratio}");
}

#[test]
fn local_gives_the_same_bytes_from_reads_on_workers() {
    let data =
        crate::local::Admixed::new(Scenario { n_markers: 400, n_people: 40, ..Scenario::default() }, 1);
    data.write_reads(|person| 1 + person % 9);
    let line = "local reads.vcf --reference ref.vcf --labels labels.tsv --map genetic.map --write tractor";
    data.sandbox.run(&format!("{line} -o alone"));
    run_on_workers(&data.sandbox, &format!("{line} -o out"), 2);
    assert_same_bytes(&data.sandbox, &["tracts.tsv", "samples.tsv", "tractor.anc0.dosage.txt.gz"]);
}

#[test]
fn a_job_shows_metrics_and_json_logs_but_never_its_token() {
    let sandbox = sandbox_with_data();
    let worker = Running::start(&sandbox, "early", &format!("{WORKER} --verbose"));
    worker.await_log("waiting for the coordinator");
    let line = format!("{FIT} -o out --monitor 127.0.0.1:0 --log-format json --verbose");
    let coordinator = Running::coordinator(&sandbox, &line, 2);
    coordinator.await_log("joined");
    let log = coordinator.log();
    let address = log.split("http://").nth(1).unwrap().split('/').next().unwrap();
    let (mut stream, mut page) = (TcpStream::connect(address).unwrap(), String::new());
    stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
    stream.read_to_string(&mut page).unwrap();
    assert!(page.contains("# TYPE driftmix_workers gauge\ndriftmix_workers 1\n"), "{page}");

    sandbox.run(WORKER);
    let logs = [coordinator.exits_with(0), worker.exits_with(0)];
    for line in logs[0].lines() {
        assert!(serde_json::from_str::<serde_json::Value>(line).unwrap()["message"].is_string());
    }
    let token = sandbox.json("access")["token"].as_str().unwrap().to_owned();
    assert!(logs.iter().chain([&page, &sandbox.text("out/run.json")]).all(|text| !text.contains(&token)));
    assert_eq!(fs::metadata(sandbox.path("access")).unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn by_default_workers_join_over_ipv4_and_ipv6() {
    let (sandbox, has_ipv6) = (sandbox_with_data(), std::net::TcpListener::bind("[::1]:0").is_ok());
    for host in ["127.0.0.1", "::1"].into_iter().take(1 + usize::from(has_ipv6)) {
        let line = format!("{FIT} -k 2 -o out --workers 1 --access-file access --advertise {host}")
            .replace("-k 2-3 ", "");
        let coordinator = Running::start(&sandbox, "coordinator", &line);
        coordinator.await_log("workers can join");
        sandbox.run(WORKER);
        assert!(coordinator.exits_with(0).contains(host));
    }
}

#[test]
fn neither_side_waits_for_ever() {
    let sandbox = sandbox_with_data();
    let line = format!("{FIT} -o out --workers 2 --listen 127.0.0.1:0 --access-file access --wait 0.05");
    sandbox.refuses(&line, &["no workers", "driftmix worker --access-file access"]);
    assert!(!sandbox.path("out").exists());
    sandbox.refuses(
        "worker --access-file absent --wait 0.05",
        &["no coordinator", "absent has not been written"],
    );
}

#[test]
fn a_job_that_does_not_fit_is_refused_with_the_workers_that_would_do() {
    let sandbox = Sandbox::new();
    let groups = (0..40).map(|time| crate::dated::group(1, 100 * time, &[1.0; 2])).collect();
    Dated::simulate(groups, 40_000, 1).save(&sandbox, "data");
    let line = "global data.bed --dates data.tsv -k 32 --restarts 1 --no-diagnostics --threads 1 -o out";
    sandbox.refuses(&format!("{line} --memory 150MB"), &["the limit is 150 MB", "or use --workers"]);
    sandbox.refuses(&format!("{line} --memory 1MB"), &["any number of workers"]);

    let coordinator = Running::coordinator(&sandbox, line, 1);
    sandbox.refuses(&format!("{WORKER} --memory 150MB"), &["the job failed"]);
    assert!(coordinator.exits_with(1).contains("or use --workers"));
    assert!(!sandbox.path("out").exists());
}
