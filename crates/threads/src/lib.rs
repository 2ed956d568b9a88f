//! The threads of one run.
//!
//! A thread that is started any other way would compute on rayon's global pool, which belongs to the program
//! that uses the library, and its warnings would be missing from the run's results.

mod queue;

use std::{
    collections::VecDeque,
    iter, mem, panic,
    sync::{Barrier, mpsc},
    thread,
};

use parking_lot::{Condvar, Mutex};
use rayon::{ThreadPool, ThreadPoolBuildError, ThreadPoolBuilder};
use tracing::dispatcher::{self, Dispatch};

pub use self::queue::{Queue, Turn};

/// A pool whose threads log where the calling thread does.
pub fn pool(n_threads: usize) -> Result<ThreadPool, ThreadPoolBuildError> {
    named_pool(n_threads, None)
}

/// The name of threads that share one list of jobs. By it a profile tells their work from the run's serial part.
const LANE: Option<&str> = Some("lane");

fn named_pool(n_threads: usize, name: Option<&str>) -> Result<ThreadPool, ThreadPoolBuildError> {
    let builder =
        || name.into_iter().fold(thread::Builder::new(), |builder, name| builder.name(name.to_owned()));
    ThreadPoolBuilder::new()
        .num_threads(n_threads)
        .spawn_handler(|member| builder().spawn(inherit(|| member.run())).map(drop))
        .build()
}

/// Makes `work` log where the calling thread does, on whichever thread it runs.
pub fn inherit<T>(work: impl FnOnce() -> T) -> impl FnOnce() -> T {
    let logs = dispatcher::get_default(Dispatch::clone);
    move || dispatcher::with_default(&logs, work)
}

/// A hook for the start of a runtime's threads, which makes them log where the calling thread does.
pub fn log_here() -> impl Fn() + Send + Sync + 'static {
    let logs = dispatcher::get_default(Dispatch::clone);
    move || mem::forget(dispatcher::set_default(&logs))
}

/// Runs `work` on each job, at most `width` at once. The work may block, and the first failure stops the rest.
pub fn for_each<J, E: Send>(
    jobs: impl IntoIterator<Item = J, IntoIter: ExactSizeIterator + Send>,
    width: usize,
    work: impl Fn(J) -> Result<(), E> + Sync,
) -> Result<(), E> {
    on_threads(LANE, jobs, width, work)
}

fn on_threads<J, E: Send>(
    name: Option<&str>,
    jobs: impl IntoIterator<Item = J, IntoIter: ExactSizeIterator + Send>,
    width: usize,
    work: impl Fn(J) -> Result<(), E> + Sync,
) -> Result<(), E> {
    let jobs = jobs.into_iter();
    let (width, queue) = (width.max(1).min(jobs.len()), Mutex::new(Some(jobs)));
    let lane = |_| {
        iter::from_fn(|| queue.lock().as_mut()?.next())
            .try_for_each(&work)
            .inspect_err(|_| *queue.lock() = None)
    };
    side_by_side(name, width, lane).into_iter().collect()
}

/// The same, and passes the results to `take` in the jobs' order. A job counts towards `width` until then.
pub fn in_order<J: Sync, R, E: Send>(
    jobs: &[J],
    width: usize,
    work: impl Fn(&J) -> Result<R, E> + Sync,
    take: impl FnMut(R) -> Result<(), E> + Send,
) -> Result<(), E> {
    // The job whose result is due. It is `None` after a failure or a panic, so that no job waits for ever.
    let (turn, changed, take) = (Mutex::new(Some(0)), Condvar::new(), Mutex::new(take));
    for_each(jobs.iter().enumerate(), width, |(index, job)| {
        if turn.lock().is_none() {
            return Ok(());
        }
        let outcome = panic::catch_unwind(panic::AssertUnwindSafe(|| {
            let result = work(job)?;
            let mut due = turn.lock();
            changed.wait_while(&mut due, |due| due.is_some_and(|due| due != index));
            let is_due = due.is_some();
            drop(due);
            if is_due { take.lock()(result) } else { Ok(()) }
        }));
        let mut due = turn.lock();
        *due = due.filter(|_| matches!(outcome, Ok(Ok(())))).map(|due| due + 1);
        drop(due);
        changed.notify_all();
        outcome.unwrap_or_else(|cause| panic::resume_unwind(cause))
    })
}

/// Runs `work` on each job, on `width` threads of their own, while the calling thread passes the results to `take` in
/// the jobs' order. The work may block, but not on another job. At most `width` results wait.
pub fn streamed<J: Sync, R: Send, E: Send>(
    jobs: &[J],
    width: usize,
    work: impl Fn(&J) -> Result<R, E> + Sync,
    mut take: impl FnMut(R) -> Result<(), E>,
) -> Result<(), E> {
    let (width, work) = (width.min(jobs.len()), &work);
    if width <= 1 {
        return jobs.iter().try_for_each(|job| take(work(job)?));
    }
    named_pool(width, LANE).expect("the system can start threads").in_place_scope_fifo(|scope| {
        let mut begun = jobs.iter().map(|job| {
            let (sender, result) = mpsc::sync_channel(1);
            scope.spawn_fifo(move |_| _ = sender.send(work(job)));
            result
        });
        let mut due = VecDeque::from_iter(begun.by_ref().take(width));
        // A job that gives no result has panicked, which the scope passes on.
        while let Some(Ok(result)) = due.pop_front().map(|result| result.recv()) {
            let result = result?;
            due.extend(begun.next());
            take(result)?;
        }
        Ok(())
    })
}

/// Runs `work`, which may wait for the result of `prepare`. That comes first, unless the two are to `overlap`, and
/// so does its error.
pub fn with_prepared<P: Send, E: Send>(
    overlap: bool,
    prepare: impl FnOnce() -> Result<P, E> + Send,
    work: impl FnOnce(&mut Prepared<P>) -> Result<(), E> + Send,
) -> Result<P, E> {
    let (sender, receiver) = mpsc::channel();
    let mut prepared = Prepared { receiver, value: None };
    let mut outcomes = (Ok(()), Ok(()));
    let (of_preparation, of_work) = (&mut outcomes.0, &mut outcomes.1);
    let first = move || {
        *of_preparation = prepare().map(|value| _ = sender.send(value));
        of_preparation.is_ok()
    };
    let second = || {
        *of_work = work(&mut prepared);
        true
    };
    let jobs: [Box<dyn FnOnce() -> bool + Send>; 2] = [Box::new(first), Box::new(second)];
    _ = on_threads(None, jobs, 1 + usize::from(overlap), |job| job().then_some(()).ok_or(()));
    outcomes.0.and(outcomes.1)?;
    prepared.get();
    Ok(prepared.value.expect("the preparation succeeded"))
}

/// A value that another thread may still be making.
pub struct Prepared<P> {
    receiver: mpsc::Receiver<P>,
    value: Option<P>,
}

impl<P> Prepared<P> {
    /// Waits for it. `None` if its making failed.
    pub fn get(&mut self) -> Option<&mut P> {
        self.value = self.value.take().or_else(|| self.receiver.recv().ok());
        self.value.as_mut()
    }
}

/// Runs `lane` on `width` threads at once, and returns what each returned.
///
/// A lane may block, on the network or on another lane. The lanes' parallel work shares as many threads as the
/// caller's pool has, or one for each lane if that is more.
fn side_by_side<T: Send>(name: Option<&str>, width: usize, lane: impl Fn(usize) -> T + Sync) -> Vec<T> {
    if width <= 1 {
        return (0..width).map(lane).collect();
    }
    let pool =
        named_pool(width.max(rayon::current_num_threads()), name).expect("the system can start threads");
    // A thread that stole work before it began its lane could run the lane on top of work that it waits for.
    let all_begun = Barrier::new(width);
    let begin = |index: usize| {
        all_begun.wait();
        lane(index)
    };
    pool.broadcast(|thread| (thread.index() < width).then(|| begin(thread.index())))
        .into_iter()
        .flatten()
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_come_in_order_until_a_failure_and_a_panic_leaves_nobody_waiting() {
        let jobs: Vec<u64> = (0..12).collect();
        let slow_first = |&job: &u64| {
            thread::sleep(std::time::Duration::from_millis(12 - job));
            Ok(job)
        };
        let mut taken = Vec::new();
        let mut take = |job| {
            taken.push(job);
            if job == 7 { Err("refused") } else { Ok(()) }
        };
        assert_eq!(in_order(&jobs, 4, slow_first, &mut take), Err("refused"));
        assert_eq!(streamed(&jobs, 4, slow_first, &mut take), Err("refused"));
        assert_eq!(taken, jobs[..8].repeat(2));
        let work = |&job: &u64| if job == 2 { panic!("on purpose") } else { Ok::<_, ()>(()) };
        assert!(panic::catch_unwind(|| in_order(&jobs, 4, work, Ok)).is_err());
        assert!(panic::catch_unwind(|| streamed(&jobs, 4, work, Ok)).is_err());
    }

    #[test]
    fn work_overlaps_its_preparation_and_outlives_a_failed_one() {
        let meeting = Barrier::new(2);
        let prepare = || {
            meeting.wait();
            Ok::<_, &str>(1)
        };
        let work = |prepared: &mut Prepared<u8>| {
            meeting.wait();
            prepared.get().map(|value| *value += 1).ok_or("nothing came")
        };
        assert_eq!(with_prepared(true, prepare, work), Ok(2));
        for overlap in [false, true] {
            let work = |prepared: &mut Prepared<u8>| prepared.get().map(drop).ok_or("nothing came");
            assert_eq!(with_prepared(overlap, || Err("refused"), work), Err("refused"));
        }
    }

    #[test]
    fn more_lanes_than_threads_can_wait_for_each_other() {
        let meeting = Barrier::new(3);
        let lane = |index| {
            meeting.wait();
            (index, rayon::current_num_threads())
        };
        assert_eq!(pool(1).unwrap().install(|| side_by_side(LANE, 3, lane)), [(0, 3), (1, 3), (2, 3)]);
        assert_eq!(pool(5).unwrap().install(|| side_by_side(LANE, 3, lane)), [(0, 5), (1, 5), (2, 5)]);
    }
}
