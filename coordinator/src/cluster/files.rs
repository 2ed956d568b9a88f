//! Workers that see the job's genotype files, and read their own parts of them.

use std::{
    convert::Infallible,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
};

use cohort::{
    delegated::{self, Readers},
    local::pieces,
};
use formats::{matrix::Whereabouts, sites::seekable};
use link::Bytes;
use proto::{Read, header::Kind};
use worker::files::{Answer, Found, Order};

use super::{Cluster, chores::capacity, roster::Member};
use crate::{global::Genotypes, memory::ChoreNeeds};

/// What every worker that reads is told first.
#[derive(Default)]
pub(super) struct Offer {
    open: OnceLock<Bytes>,
    choose: OnceLock<Bytes>,
}

/// How far one worker has come with that.
#[derive(Default)]
pub(super) struct Sight {
    has_opened: OnceLock<bool>,
    has_chosen: OnceLock<bool>,
    has_failed: AtomicBool,
    n_passes: AtomicU64,
}

impl Sight {
    /// The orders of passes over the files that it has carried out.
    pub fn n_passes(&self) -> u64 {
        self.n_passes.load(Relaxed)
    }
}

fn encode(order: Order<&delegated::Order, &pieces::Order>) -> Bytes {
    link::encode(&order)
}

impl Cluster {
    /// `None` if the worker is lost, or cannot read. It is then asked no more.
    fn read_on(&self, member: &Member, order: Bytes) -> Option<Found> {
        let (_, payload) = self.runtime.block_on(member.caller.call(Kind::Read(Read {}), order)).ok()?;
        match link::decode::<Answer>(&payload) {
            Some(Ok(answer)) => return Some(answer),
            Some(Err(reason)) if !member.sight.has_failed.swap(true, Relaxed) => {
                let reason = String::from_iter(reason.escape_debug().take(500));
                tracing::info!(
                    "worker {} is sent its genotypes, since it cannot read them: {reason}",
                    member.id
                );
            }
            Some(Err(_)) => {}
            None => member.caller.end(link::Error::Malformed),
        }
        None
    }

    /// Whether the worker has the files open, which it is asked to do the first time.
    fn sees_files(&self, member: &Member) -> bool {
        let Sight { has_opened, has_failed, .. } = &member.sight;
        let opens = |order: &Bytes| *has_opened.get_or_init(|| self.read_on(member, order.clone()).is_some());
        self.offer.open.get().is_some_and(opens) && !has_failed.load(Relaxed) && member.caller.is_open()
    }

    fn readers(&self) -> Vec<Arc<Member>> {
        self.roster.members().into_iter().filter(|member| self.sees_files(member)).collect()
    }

    /// Waits for the workers, and has them open files. Returns how many could.
    fn offer_files(&self, order: impl FnOnce() -> Bytes) -> usize {
        self.offer.open.get_or_init(order);
        // If none came, the job says so once its input has been checked.
        _ = self.assemble();
        let members = self.roster.members();
        let Ok(()) = threads::for_each(&members, members.len(), |member| {
            self.sees_files(member);
            Ok::<_, Infallible>(())
        });
        self.readers().len()
    }

    pub(crate) fn offer_query(&self, files: &seekable::Whereabouts) {
        self.offer_files(|| encode(Order::OpenQuery(files.clone())));
    }

    /// How many pieces of the query keep those busy who see it.
    pub(crate) fn pieces_at_once(&self, needs: ChoreNeeds) -> usize {
        self.readers().iter().map(|member| capacity(needs, member)).sum()
    }

    /// `None` if no worker read it.
    pub(crate) fn read_piece(&self, order: &pieces::Order, needs: ChoreNeeds) -> Option<pieces::Answer> {
        let payload = encode(Order::Piece(order));
        self.hand_out(
            || self.readers(),
            needs,
            |member| match self.read_on(member, payload.clone())? {
                Found::Piece(answer) if order.accepts(&answer) => {
                    self.counts.pieces_read.fetch_add(1, Relaxed);
                    Some(answer)
                }
                _ => {
                    member.caller.end(link::Error::Malformed);
                    None
                }
            },
        )
    }

    /// Offers the files of `source` from now on, if it has any.
    pub(super) fn offer_blocks(&self, source: &dyn Genotypes) {
        if let Some((files, samples)) = source.in_place() {
            self.offer.choose.get_or_init(|| encode(Order::Choose(samples)));
            self.open(files);
        }
    }

    /// Has the worker read a block for itself. Returns whether it did.
    pub(super) fn load_in_place(&self, member: &Member, source: &dyn Genotypes, index: u32) -> bool {
        let has_chosen = &member.sight.has_chosen;
        let chooses =
            |order: &Bytes| *has_chosen.get_or_init(|| self.read_on(member, order.clone()).is_some());
        if !self.offer.choose.get().is_some_and(|order| self.sees_files(member) && chooses(order)) {
            return false;
        }
        let (block, variants) = source.outline(index);
        let is_loaded = self.read_on(member, encode(Order::Load { block, variants })).is_some();
        self.counts.blocks_read.fetch_add(is_loaded.into(), Relaxed);
        is_loaded
    }
}

impl Readers for Cluster {
    fn open(&self, files: Whereabouts) -> usize {
        self.offer_files(|| encode(Order::Open(files)))
    }

    /// Each failure leaves one reader fewer, unless more keep joining.
    fn ask(&self, nth: usize, order: &delegated::Order) -> Option<delegated::Answer> {
        let payload = encode(Order::Pass(order));
        (0..self.options.n_workers).find_map(|_| {
            let readers = self.readers();
            let member = &readers[nth.checked_rem(readers.len())?];
            let answer = match self.read_on(member, payload.clone())? {
                Found::Pass(answer) if order.accepts(&answer) => Some(answer),
                _ => None,
            };
            member.sight.n_passes.fetch_add(1, Relaxed);
            if answer.is_none() {
                member.caller.end(link::Error::Malformed);
            }
            answer
        })
    }
}
