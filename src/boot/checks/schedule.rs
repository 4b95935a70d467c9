//! Running all checks: the plugins one at a time, as they may rely on it, and the rest beside them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use super::clock::Clock;
use super::item::Item;
use crate::boot::records::report::{CheckReport, Source};

/// Each takes up to three descriptors, of the usual 1024.
const MOST_AT_ONCE: usize = 256;
const PROGRESS_EVERY: Duration = Duration::from_millis(250);

/// `finished` gets each check's label and report as it ends; `waiting` gets the names of those
/// that are running, now and then.
pub fn run(
    items: &[Item],
    clock: &Clock,
    finished: impl Fn(&str, &CheckReport) + Sync,
    mut waiting: impl FnMut(Vec<&str>),
) -> Vec<CheckReport> {
    let (plugins, others): (Vec<_>, Vec<_>) =
        (0..items.len()).partition(|at| items[*at].source() == Source::Plugin);
    let queues = [(plugins, 1), (others, MOST_AT_ONCE)]
        .map(|(queue, width)| (queue, width, AtomicUsize::new(0)));
    let board = Mutex::new((BTreeSet::new(), BTreeMap::new()));
    let lock = || board.lock().unwrap_or_else(PoisonError::into_inner);

    let work = |queue: &[usize], width: usize, next: &AtomicUsize| {
        let places = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        for (place, at) in places.map_while(|place| Some((place, *queue.get(place)?))) {
            lock().0.insert(at);
            // The first in each queue start together, however late their threads do.
            let report = match place >= width && clock.boot_has_failed() {
                true => items[at].skip(),
                false => items[at].run(clock),
            };
            if items[at].calls_for_recovery(&report) {
                clock.fail_boot();
            }
            finished(&items[at].label(), &report);
            let (running, reports) = &mut *lock();
            running.remove(&at);
            reports.insert(at, report);
        }
    };
    thread::scope(|scope| {
        // Nothing is ever sent: the channel closes when the last thread has ended.
        let (alive, all_ended) = mpsc::channel::<()>();
        for (queue, width, next) in &queues {
            for _ in 0..queue.len().min(*width) {
                let alive = alive.clone();
                // With fewer threads than we asked for, the others take up the work.
                let _ = thread::Builder::new().spawn_scoped(scope, move || {
                    work(queue, *width, next);
                    drop(alive);
                });
            }
        }
        drop(alive);
        while all_ended.recv_timeout(PROGRESS_EVERY) == Err(RecvTimeoutError::Timeout) {
            let running = lock().0.iter().map(|at| items[*at].name.as_str()).collect();
            waiting(running);
        }
    });
    // Whatever got no thread at all.
    queues
        .iter()
        .for_each(|(queue, width, next)| work(queue, *width, next));
    std::mem::take(&mut lock().1).into_values().collect()
}
