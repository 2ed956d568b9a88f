use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

use super::*;
use crate::ancestry::history::{History, normalised};
use crate::evidence::{Factors, Likelihoods};
use crate::reference::windows::cut;
use crate::shortlist::Shortlist;
use crate::tuning;
use crate::twin::{assert_close, at_every_level};

/// A frame, and each haplotype's class and miscopying.
type State = (usize, [(usize, bool); 2]);

/// One person's chain, with every transition spelled out.
struct Plain<'a> {
    chain: Chain<'a>,
    likelihoods: &'a [Lanes],
    breaks: &'a [Vec<Lanes>; 2],
    lane: usize,
}

impl Plain<'_> {
    /// The log-likelihood, and by window the posterior of each ordered pair.
    fn run(&self, person: &Parameters) -> (f64, Vec<f64>) {
        let Chain { windows, evidence, miscopying, gene_flow } = self.chain;
        let (k, ages, n_frames) = (miscopying.sources.len(), gene_flow.ages(), person.parents.len());
        let halves = (0..k * ages.len()).flat_map(|class| [(class, false), (class, true)]);
        let pairs = halves.clone().flat_map(|a| halves.clone().map(move |b| [a, b]));
        let states: Vec<State> =
            (0..n_frames).flat_map(|frame| pairs.clone().map(move |pair| (frame, pair))).collect();
        let parent = |frame: usize, side: usize| &person.parents[(frame ^ side) % n_frames];
        let arrivals = Vec::from_iter(person.parents.iter().map(|parent| parent.arrivals(gene_flow)));
        let stationary =
            |is_miscopying| f64::from(if is_miscopying { miscopying.share } else { 1.0 - miscopying.share });
        let list = |index: usize| evidence.lists.iter().find(|list| list.windows.contains(&index)).unwrap();
        let place = |index: usize, population: usize| list(index).place_of(population, self.lane);
        let factor = |side: usize, index: usize, class: usize| {
            let row = list(index).rows(index).start + place(index, class / ages.len()).unwrap();
            f64::from(self.breaks[side][row][self.lane])
        };
        let moving = |index: usize, from: &State, to: &State| {
            let cm = f64::from(windows[index].step.max(tuning::LEAST_STEP_CM));
            let one = |side: usize| {
                let ((c, m), (next, next_m)) = (from.1[side], to.1[side]);
                let leave =
                    1.0 - (-parent(from.0, side).generations * ages[c % ages.len()] * cm / 100.0).exp();
                let arrive = arrivals[(from.0 ^ side) % n_frames][next];
                let keep = 1.0 / (1.0 + f64::from(miscopying.rate) * cm);
                (keep * f64::from(m == next_m) + (1.0 - keep) * stationary(next_m))
                    * if c == next {
                        1.0 - leave * (1.0 - arrive)
                    } else {
                        leave * arrive * factor(side, index, c) * factor(side, index, next)
                    }
            };
            if from.0 == to.0 { one(0) * one(1) } else { 0.0 }
        };
        let cell = |index: usize, a: usize, b: usize| {
            Some(list(index).cells(index).start + place(index, a)? * list(index).len() + place(index, b)?)
        };
        let cell_of = |index: usize, (_, [a, b]): &State| cell(index, a.0 / ages.len(), b.0 / ages.len());
        let emission = |index: usize, (_, pair): &State| -> f64 {
            let looks = |(class, is_miscopying): (usize, bool), like: usize| match is_miscopying {
                true => {
                    let sources = &miscopying.sources[class / ages.len()];
                    let listed = (0..k).filter(|&other| place(index, other).is_some());
                    f64::from(sources[like] / listed.map(|other| sources[other]).sum::<f32>())
                }
                false => f64::from(class / ages.len() == like),
            };
            let likelihood = |at: usize| {
                cell(index, at / k, at % k).map_or(0.0, |cell| f64::from(self.likelihoods[cell][self.lane]))
            };
            (0..k * k).map(|at| looks(pair[0], at / k) * looks(pair[1], at % k) * likelihood(at)).sum()
        };
        let weight = |index: usize, from: &State, to: &State| {
            if cell_of(index, from).and(cell_of(index, to)).is_none() {
                return 0.0;
            }
            let odds = f64::from(evidence.swap_odds[index][self.lane]) * person.swap_scale;
            let (swap, swapped) = (odds / (1.0 + odds), ((from.0 ^ 1) % n_frames, [from.1[1], from.1[0]]));
            ((1.0 - swap) * moving(index, from, to) + swap * moving(index, &swapped, to))
                * emission(index, to)
        };
        let start = |&(frame, pair): &State| {
            (0..2)
                .map(|side| parent(frame, side).shares[pair[side].0] * stationary(pair[side].1))
                .product::<f64>()
                / n_frames as f64
        };
        let (mut forward, mut backward) =
            (vec![Vec::from_iter(states.iter().map(start))], vec![1.0; states.len()]);
        for index in 0..windows.len() {
            let next = |to| {
                states.iter().zip(&forward[index]).map(|(from, value)| value * weight(index, from, to)).sum()
            };
            let next = states.iter().map(next).collect();
            forward.push(next);
        }
        let (total, mut posteriors) =
            (forward[windows.len()].iter().sum::<f64>(), vec![0.0; self.likelihoods.len()]);
        for index in (0..windows.len()).rev() {
            for (at, state) in states.iter().enumerate() {
                if let Some(cell) = cell_of(index, state) {
                    posteriors[cell] += forward[index + 1][at] * backward[at] / total;
                }
            }
            let before =
                |from| states.iter().zip(&backward).map(|(to, value)| value * weight(index, from, to)).sum();
            backward = states.iter().map(before).collect();
        }
        (total.ln(), posteriors)
    }
}

/// The counts are held to the derivatives of the twin's log-likelihood, which is what the fit takes them for.
#[test]
fn posteriors_equal_their_twin_and_counts_are_its_derivatives() {
    for (seed, k, gene_flow, n_parents) in [
        (1, 3, GeneFlow::Pulse, 1),
        (2, 2, GeneFlow::Continuous, 1),
        (3, 2, GeneFlow::Pulse, 2),
        (4, 5, GeneFlow::Pulse, 1),
        (5, 5, GeneFlow::Pulse, 2),
    ] {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let windows = cut(&[0.0, 0.001, 0.3, 0.5, 1.5, 1.6, 3.0], &[0], 0.0, &[]);
        let mut lists = vec![Shortlist::whole(k, windows.len())];
        if k == 5 {
            // Lists change along the chromosome, and the other lanes' are longer and shorter than the one that is checked.
            lists.clear();
            let ours: [&[u8]; 3] = [&[0, 1, 3], &[1, 2, 3, 4], &[0, 3]];
            let theirs: [&[u8]; 3] = [&[0, 1, 2, 3, 4], &[2, 4], &[1, 2, 4]];
            for ((end, ours), theirs) in [2, 5, 7].into_iter().zip(ours).zip(theirs) {
                let populations = std::array::from_fn(|lane| if lane == 9 { ours } else { theirs }.to_vec());
                lists.push(Shortlist::after(lists.last(), end, &populations));
            }
        }
        // These fractions are stored exactly.
        let mut lanes = |len| {
            Vec::from_iter(
                (0..len)
                    .map(|_| [(); LANES].map(|()| f32::from(rng.random_range(1..=32u8)).powi(2) / 1024.0)),
            )
        };
        let likelihoods = lanes(lists[lists.len() - 1].end_cell());
        let stored = |lanes: &Lanes| dispatch!(level(), simd => Likelihoods::of_logs(Vector::load_array(simd, lanes.map(f32::ln))));
        let breaks = [(); 2].map(|()| lanes(lists[lists.len() - 1].end_row()));
        let factors =
            |lanes: &Lanes| dispatch!(level(), simd => Factors::new(Vector::load_array(simd, *lanes)));
        let evidence = Evidence {
            kinds: [CallKind::Phased; LANES],
            lists,
            likelihoods: likelihoods.iter().map(stored).collect(),
            swap_odds: lanes(windows.len()),
            breaks: breaks.each_ref().map(|all| all.iter().map(factors).collect()),
            first_haplotypes: Vec::new(),
        };
        let n_classes = k * gene_flow.ages().len();
        let mut simplex = |len| normalised((0..len).map(|_| rng.random_range(0.1..1.0)));
        let sources = (0..k)
            .map(|own| {
                let mut shares = Vec::from_iter(simplex(k - 1).iter().map(|&share| share as f32));
                shares.insert(own, 0.0);
                shares
            })
            .collect();
        let mut history =
            |lane: usize| History { generations: 20.0 + 10.0 * lane as f64, shares: simplex(n_classes) };
        let people = Vec::from_iter((0..LANES).map(|lane| Parameters {
            parents: (0..n_parents).map(|_| history(lane)).collect(),
            swap_scale: 0.7,
        }));
        let miscopying = Miscopying { share: 0.2, rate: 2.0, sources };
        let (chain, lane) =
            (Chain { windows: &windows, evidence: &evidence, miscopying: &miscopying, gene_flow }, 9);
        let (plain, person) =
            (Plain { chain, likelihoods: &likelihoods, breaks: &breaks, lane }, &people[lane]);
        let (log_likelihood, pairs) = plain.run(person);
        let derivative = |nudge: &dyn Fn(&mut Parameters, f64)| {
            let mut person = person.clone();
            nudge(&mut person, 1e-6f64.exp());
            (plain.run(&person).0 - log_likelihood) / 1e-6
        };
        at_every_level(|| {
            let mut posteriors = vec![[0.0; LANES]; likelihoods.len()];
            let counts = chain.run(&people, Pass::Posteriors(&mut posteriors)).swap_remove(lane);
            posteriors.iter().zip(&pairs).for_each(|(ours, &twin)| assert_close(ours[lane], twin, 1e-5));
            assert_close(counts.log_likelihood as f32, log_likelihood, 0.0);
            assert_eq!(chain.run(&people, Pass::Likelihood)[lane].log_likelihood, counts.log_likelihood);
        });
        let counts = chain.run(&people, Pass::Counts).swap_remove(lane);
        let of_swaps = derivative(&|person, factor| person.swap_scale *= factor);
        assert_close((counts.swaps - counts.expected_swaps) as f32, of_swaps, 2e-3);
        if gene_flow == GeneFlow::Pulse {
            let (classes, shares) = (&counts.classes[..k], &person.parents[0].shares);
            let slope = classes
                .iter()
                .zip(shares)
                .map(|(one, share)| one.dated_arrivals - one.dated_exposure * (1.0 - share));
            let of_generations = derivative(&|person, factor| person.parents[0].generations *= factor);
            assert_close(slope.sum::<f64>() as f32, of_generations, 2e-3);
            let slope = |class: usize| {
                (classes[class].starts + classes[class].arrivals) / shares[class] + classes[class].exposure
            };
            let of_shares = derivative(&|person, factor| {
                person.parents[0].shares[0] += factor.ln();
                person.parents[0].shares[1] -= factor.ln();
            });
            assert_close((slope(0) - slope(1)) as f32, of_shares, 5e-3);
        }
    }
}
