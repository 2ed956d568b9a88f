//! Whoever does the chores of a local job: workers where there are any, and otherwise this process.

use std::convert::Infallible;

use alloy::{Builders, Built, Step};
use parking_lot::Mutex;
use worker::chores::{Chore, Outcome};

use crate::{Engine, cluster::Cluster, memory::ChoreNeeds};

/// A chromosome's model, its scratch and its encoding, over the size of its reference.
const BUILDING_OVER_REFERENCE: usize = 12;

/// Takes chores of one size, from several threads at once.
pub struct Helpers<'a> {
    cluster: Option<&'a Cluster>,
    needs: ChoreNeeds,
    width: usize,
    /// There is room for what comes back from many workers, but not to do as many chores here.
    falling_back: Mutex<()>,
}

impl<'a> Helpers<'a> {
    /// This process has `room` bytes for the chores that are under way.
    pub(crate) fn new(cluster: Option<&'a Cluster>, needs: ChoreNeeds, room: usize) -> Self {
        let helped =
            cluster.map(|cluster| (cluster, cluster.chores_at_once(needs))).filter(|(_, width)| *width > 0);
        let (cluster, width) = helped.unzip();
        let width = needs.at_once(width.unwrap_or_else(rayon::current_num_threads), room);
        Self { cluster, needs, width, falling_back: Mutex::new(()) }
    }

    /// How many chores keep them busy. It never changes a result.
    pub fn width(&self) -> usize {
        self.width
    }

    fn run(&self, chore: Chore) -> Outcome {
        let Some(cluster) = self.cluster else { return chore.run() };
        cluster.delegate(&chore, self.needs).unwrap_or_else(|| {
            let _alone = self.falling_back.lock();
            chore.run()
        })
    }
}

impl Builders for Engine {
    fn run(&self, steps: Vec<Step>) -> Vec<Built> {
        let largest = steps.iter().map(Step::reference_bytes).max().unwrap_or(0);
        // A lone chromosome is built no sooner elsewhere.
        let needs = ChoreNeeds::new(BUILDING_OVER_REFERENCE * largest, 0);
        let helpers =
            Helpers::new(self.cluster.as_ref().filter(|_| steps.len() > 1), needs, self.spare_bytes());
        if helpers.cluster.is_none() {
            return ().run(steps);
        }
        let mut all = Vec::from_iter(steps.iter().map(|_| None));
        let Ok(()) = threads::for_each(steps.into_iter().zip(&mut all), helpers.width, |(step, slot)| {
            let Outcome::Built(built) = helpers.run(Chore::Build(Box::new(step)));
            *slot = Some(built);
            Ok::<_, Infallible>(())
        });
        all.into_iter().flatten().collect()
    }
}
