//! Whoever does the chores of a local job: workers where there are any, and otherwise this process.

use std::convert::Infallible;

use alloy::{Builders, Built, Step};
use cohort::local::pieces::{Answer, Order, QueryReaders};
use formats::sites::seekable::Whereabouts;
use stripes::{Rows, Stripe};
use worker::chores::{Chore, Outcome};

use crate::{Engine, cluster::Cluster, memory::ChoreNeeds};

/// A chromosome's model, its scratch and its encoding, over the size of its reference.
const BUILDING_OVER_REFERENCE: usize = 32;

/// Takes chores of one size, from several threads at once.
pub struct Helpers<'a> {
    cluster: Option<&'a Cluster>,
    needs: ChoreNeeds,
    width: usize,
}

impl<'a> Helpers<'a> {
    /// This process has `room` bytes for the chores that are under way.
    pub(crate) fn new(cluster: Option<&'a Cluster>, needs: ChoreNeeds, room: usize) -> Self {
        let helped = cluster.map_or(0, |cluster| cluster.chores_at_once(needs));
        Self { cluster: cluster.filter(|_| helped > 0), needs, width: needs.at_once(helped, room) }
    }

    /// How many chores keep them busy. It never changes a result.
    pub fn width(&self) -> usize {
        self.width
    }

    /// The rows of each of the stripe's files.
    pub fn format(&self, stripe: Stripe) -> Vec<Rows> {
        match self.run(Chore::Format(Box::new(stripe))) {
            Outcome::Formatted(rows) => rows,
            Outcome::Built(_) => unreachable!("the outcome was accepted"),
        }
    }

    fn run(&self, chore: Chore) -> Outcome {
        self.cluster.and_then(|cluster| cluster.delegate(&chore, self.needs)).unwrap_or_else(|| chore.run())
    }
}

impl QueryReaders for Engine {
    fn offer(&self, files: &Whereabouts) {
        self.cluster.iter().for_each(|cluster| cluster.offer_query(files));
    }

    fn width(&self, bytes: usize) -> usize {
        let needs = ChoreNeeds::new(bytes, 0);
        needs.at_once(
            self.cluster.as_ref().map_or(0, |cluster| cluster.pieces_at_once(needs)),
            self.spare_bytes(),
        )
    }

    fn ask(&self, order: &Order, bytes: usize) -> Option<Answer> {
        self.cluster.as_ref()?.read_piece(order, ChoreNeeds::new(bytes, 0))
    }
}

impl Builders for Engine {
    fn run(&self, steps: Vec<Step>) -> Vec<Built> {
        let largest = steps.iter().map(Step::reference_bytes).max().unwrap_or(0);
        let needs = ChoreNeeds::new(BUILDING_OVER_REFERENCE * largest, 0);
        // A lone chromosome is built no sooner elsewhere.
        let helpers =
            Helpers::new(self.cluster.as_ref().filter(|_| steps.len() > 1), needs, self.spare_bytes());
        if helpers.cluster.is_none() {
            return ().run(steps);
        }
        let mut all = Vec::from_iter(steps.iter().map(|_| None));
        let Ok(()) = threads::for_each(steps.into_iter().zip(&mut all), helpers.width, |(step, slot)| {
            match helpers.run(Chore::Build(Box::new(step))) {
                Outcome::Built(built) => *slot = Some(built),
                Outcome::Formatted(_) => unreachable!("the outcome was accepted"),
            }
            Ok::<_, Infallible>(())
        });
        all.into_iter().flatten().collect()
    }
}
