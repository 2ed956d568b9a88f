//! Workers in other processes: letting them in, sharing the work out, and going on without them.

mod chores;
mod files;
mod global;
mod history;
mod local;
mod metrics;
mod placement;
mod roster;
mod shares;
mod speeds;
mod starts;
mod turns;

use std::{
    io,
    path::PathBuf,
    sync::{Arc, OnceLock},
    time::Duration,
};

pub use global::Remote;
use link::{
    access::{self, Access},
    monitor,
};
pub use local::Pool;
pub use metrics::Record;
use proto::{Finish, header::Kind};
use tokio::{
    runtime::{self, Runtime},
    time::timeout,
};

use self::{files::Offer, metrics::Counts, roster::Roster, turns::Turns};
use crate::memory;

/// How long workers get to hear that the job has ended.
const FAREWELL: Duration = Duration::from_secs(2);
/// A request is given up when its workers have been lost this many times, since it may be the cause.
const MAX_ATTEMPTS: usize = 50;

/// How a coordinator meets its workers.
#[derive(Clone, Debug)]
pub struct Options {
    /// The workers to wait for.
    pub n_workers: usize,
    /// The `host:port` to listen on.
    pub listen: String,
    /// The `host:port` that workers dial, if it is not the one listened on.
    pub advertise: Option<String>,
    /// The file that workers learn it from.
    pub access_file: PathBuf,
    /// Where to serve metrics and health checks.
    pub monitor: Option<String>,
    /// How long to wait for workers.
    pub wait: Duration,
    /// How long a worker may be silent.
    pub silence: Duration,
    /// The most workers that one process sends a task to. `None` chooses by the task's size.
    pub fan_out: Option<usize>,
}

/// Why the workers cannot do the job.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Error {
    #[error(transparent)]
    Access(#[from] access::Error),
    #[error(transparent)]
    Memory(#[from] memory::Error),
    #[error("cannot start the network threads ({0})")]
    Runtime(io::Error),
    #[error("cannot listen on {address} ({cause}); give {flag} a free HOST:PORT of this machine")]
    Listen { flag: &'static str, address: String, cause: io::Error },
    #[error("{}: the certificate or key is not valid; remove the file, and a new one is written", .0.display())]
    Certificate(PathBuf),
    #[error(
        "no workers for {seconds} s; start each with `driftmix worker --access-file {}` on a machine that can \
         reach {address}, or raise --wait",
        access_file.display()
    )]
    NoWorkers { seconds: f64, access_file: PathBuf, address: String },
    #[error("workers were lost {MAX_ATTEMPTS} times over one request; see their logs")]
    KeepsFailing,
    #[error("{}: cannot keep the rounds of a fit there ({cause}); make room, and give --resume", folder.display())]
    History { folder: PathBuf, cause: io::Error },
    #[error("{0}")]
    Earlier(String),
}

/// A coordinator's server and its workers. Dropping it tells them that the job failed.
pub struct Cluster {
    options: Options,
    address: String,
    roster: Arc<Roster>,
    counts: Arc<Counts>,
    offer: Offer,
    turns: Turns,
    /// Whether any had joined when the first wait was over.
    is_assembled: OnceLock<bool>,
    succeeded: bool,
    runtime: Runtime,
}

impl Cluster {
    /// Listens, writes the access file, and lets workers in from now on.
    pub fn start(options: Options) -> Result<Self, Error> {
        let runtime = runtime::Builder::new_multi_thread()
            .worker_threads(rayon::current_num_threads().min(options.n_workers).min(16))
            .on_thread_start(threads::log_here())
            .enable_all()
            .build()
            .map_err(Error::Runtime)?;
        let bind =
            |flag, address: &String| {
                let bound = runtime.block_on(link::listen(address));
                bound
                    .and_then(|listener| Ok((listener.local_addr()?, listener)))
                    .map_err(|cause| Error::Listen { flag, address: address.clone(), cause })
            };
        let (roster, counts) = (Arc::new(Roster::default()), Arc::new(Counts::default()));
        if let Some(address) = &options.monitor {
            let (bound, listener) = bind("--monitor", address)?;
            let (roster, counts) = (Arc::clone(&roster), Arc::clone(&counts));
            runtime.spawn(monitor::serve(listener, move |registry| {
                metrics::describe(&roster, &counts, registry)
            }));
            tracing::info!("metrics are at http://{bound}/metrics");
        }
        let (bound, listener) = bind("--listen", &options.listen)?;
        let address = link::advertised(bound, options.advertise.as_deref());
        let access = Access::publish(&options.access_file, address)?;
        let (server, mut links) = link::accept(listener, &access, options.silence)
            .map_err(|_| Error::Certificate(options.access_file.clone()))?;
        runtime.spawn(server);
        let admitting = Arc::clone(&roster);
        runtime.spawn(async move {
            while let Some((link, peer)) = links.recv().await {
                tokio::spawn(Arc::clone(&admitting).admit(link, peer));
            }
        });
        tracing::info!("workers can join at {}, with {}", access.address, options.access_file.display());
        Ok(Self {
            options,
            address: access.address,
            roster,
            counts,
            offer: Offer::default(),
            turns: Turns::default(),
            is_assembled: OnceLock::new(),
            succeeded: false,
            runtime,
        })
    }

    /// What the workers have done so far.
    pub fn record(&self) -> Record {
        Record::new(&self.roster, &self.counts)
    }

    /// Tells the workers that the job succeeded.
    pub fn finish(mut self) {
        self.succeeded = true;
    }

    /// Waits for all the workers that were asked for, but goes on with fewer once the wait is over. It waits
    /// only once.
    fn assemble(&self) -> Result<(), Error> {
        let Options { n_workers, wait, .. } = self.options;
        let has_any = *self.is_assembled.get_or_init(|| {
            if self.roster.members().len() < n_workers {
                tracing::info!("waiting for workers: {n_workers}");
            }
            let n_joined = self.roster.wait_until(wait, |members| members.len() >= n_workers).len();
            if (1..n_workers).contains(&n_joined) {
                tracing::warn!("starting with {n_joined} of {n_workers} workers; the rest may join later");
            }
            self.roster.start_work();
            n_joined > 0
        });
        if has_any || !self.roster.members().is_empty() { Ok(()) } else { Err(self.no_workers()) }
    }

    fn no_workers(&self) -> Error {
        let Options { wait, access_file, .. } = self.options.clone();
        Error::NoWorkers { seconds: wait.as_secs_f64(), access_file, address: self.address.clone() }
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        let members = self.roster.close();
        members
            .iter()
            .for_each(|member| member.caller.tell(Kind::Finish(Finish { succeeded: self.succeeded })));
        self.runtime.block_on(async {
            let all_gone = async {
                for member in &members {
                    let _: link::Error = member.caller.ended().await;
                }
            };
            let _ = timeout(FAREWELL, all_gone).await;
        });
    }
}
