//! Clocks, counters and tables.

use std::fs;
use std::process::Command;
use std::time::{Duration, Instant};

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use nix::time::ClockId;
use nix::unistd::Pid;

/// In milliseconds.
#[derive(Clone, Copy)]
pub struct Cost {
    pub cpu: f64,
    pub wall: f64,
}

pub fn millis(span: Duration) -> f64 {
    span.as_secs_f64() * 1e3
}

/// What the processes that `reap` waits for have used in their lives, with their children.
pub fn cpu_of_reaped(reap: impl FnOnce()) -> f64 {
    let so_far = || {
        let usage = getrusage(UsageWho::RUSAGE_CHILDREN).unwrap();
        (usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e3
    };
    let before = so_far();
    reap();
    so_far() - before
}

/// The median cost of each command. They take turns, so that a busy moment hits them all.
pub fn race(commands: &mut [Command], rounds: usize) -> Vec<Cost> {
    let mut costs: Vec<Vec<Cost>> = vec![Vec::new(); commands.len()];
    let mut order: Vec<usize> = (0..commands.len()).collect();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..rounds {
        // Whoever follows a large program finds the caches cold.
        random.shuffle(&mut order);
        for &index in &order {
            let (command, began) = (&mut commands[index], Instant::now());
            let cpu = cpu_of_reaped(|| assert!(command.status().unwrap().success(), "{command:?}"));
            costs[index].push(Cost {
                cpu,
                wall: millis(began.elapsed()),
            });
        }
    }
    let median = |costs: &[Cost], of: fn(&Cost) -> f64| {
        let mut values: Vec<f64> = costs.iter().map(of).collect();
        values.sort_by(f64::total_cmp);
        values[values.len() / 2]
    };
    let medians = costs.iter().map(|costs| Cost {
        cpu: median(costs, |cost| cost.cpu),
        wall: median(costs, |cost| cost.wall),
    });
    medians.collect()
}

/// A wrapper, and the helper processes in which its probes run.
fn with_helpers(pid: u32) -> impl Iterator<Item = u32> {
    let children = healthbox::sys::tree::children(Pid::from_raw(pid as i32));
    let is_helper = |child: &u32| {
        fs::read_to_string(format!("/proc/{child}/comm")).is_ok_and(|name| name == "(probe)\n")
    };
    let children = children.into_iter().map(|child| child.as_raw() as u32);
    children.filter(is_helper).chain([pid])
}

/// Of its threads and helpers, and none of its other children.
pub fn own_cpu(pid: u32) -> f64 {
    let clock = |pid| ClockId::pid_cpu_clock_id(Pid::from_raw(pid as i32)).unwrap();
    millis(
        with_helpers(pid)
            .map(|pid| Duration::from(clock(pid).now().unwrap()))
            .sum(),
    )
}

/// A page that it shares with a helper counts once.
pub fn anonymous_kib(pid: u32) -> u64 {
    let rollup = |pid| fs::read_to_string(format!("/proc/{pid}/smaps_rollup")).unwrap();
    with_helpers(pid)
        .map(|pid| number(&rollup(pid), "Pss_Anon"))
        .sum()
}

fn tasks(pid: u32) -> impl Iterator<Item = fs::DirEntry> {
    with_helpers(pid).flat_map(|pid| fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten())
}

/// With its helpers'.
pub fn threads(pid: u32) -> usize {
    tasks(pid).count()
}

/// How often those have gone to sleep.
pub fn sleeps(pid: u32) -> u64 {
    let statuses = tasks(pid).map(|task| fs::read_to_string(task.path().join("status")).unwrap());
    statuses
        .map(|status| number(&status, "voluntary_ctxt_switches"))
        .sum()
}

pub fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let mut pairs = text.lines().filter_map(|line| line.split_once(':'));
    pairs
        .find(|(key, _)| key.trim() == name)
        .map(|(_, value)| value.trim())
}

fn number(text: &str, name: &str) -> u64 {
    field(text, name)
        .unwrap()
        .trim_end_matches(" kB")
        .parse()
        .unwrap()
}

/// Begins a Markdown table. Its rows are printed as they are measured.
pub fn table(title: &str, columns: &[&str]) {
    println!("\n## {title}\n\n| {} |", columns.join(" | "));
    println!("|---|{}", "--:|".repeat(columns.len() - 1));
}
