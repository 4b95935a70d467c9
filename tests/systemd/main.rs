//! The wrapper and `sd-notify-test` beside a real systemd. Needs root.

#[path = "../watch/container.rs"]
mod container;
#[path = "../puppet/mod.rs"]
mod puppet;
#[path = "../support/mod.rs"]
mod support;

mod crowd;
mod daemons;
mod imitation;
mod packaged;
mod rig;
mod unit_probe;
mod wrapped;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

/// Rows mostly sleep. More at once would only starve the units of a small machine.
const AT_ONCE: usize = 10;

/// Runs all rows, even after one has failed.
fn side_by_side<Row: Sync>(rows: &[Row], run: impl Fn(&Row) + Sync) {
    let (next, passed) = (AtomicUsize::new(0), AtomicUsize::new(0));
    thread::scope(|scope| {
        for _ in 0..AT_ONCE {
            scope.spawn(|| {
                while let Some(row) = rows.get(next.fetch_add(1, Ordering::Relaxed)) {
                    let is_good = catch_unwind(AssertUnwindSafe(|| run(row))).is_ok();
                    passed.fetch_add(is_good.into(), Ordering::Relaxed);
                }
            });
        }
    });
    assert_eq!(passed.into_inner(), rows.len(), "rows that passed");
}
