//! Who descends from whom, as `/proc` tells it.

use std::fs;
use std::iter;
use std::path::Path;

use nix::unistd::Pid;

use super::signals;

/// The parent of a process, which may be a zombie.
pub fn parent(pid: Pid) -> Option<Pid> {
    state_and_parent(pid).map(|(_, parent)| parent)
}

pub fn is_alive(pid: Pid) -> bool {
    state_and_parent(pid).is_some_and(|(state, _)| state != b'Z')
}

pub fn is_our_descendant(pid: Pid) -> bool {
    iter::successors(parent(pid), |&pid| parent(pid)).any(|ancestor| ancestor == Pid::this())
}

/// Sends KILL to every descendant that exists now.
pub fn kill_descendants(root: Pid) {
    let mut links: Vec<(Pid, Pid)> = all().filter_map(|pid| Some((parent(pid)?, pid))).collect();
    links.sort_unstable();
    let mut parents = vec![root];
    while let Some(parent) = parents.pop() {
        let first = links.partition_point(|link| link.0 < parent);
        let end = links.partition_point(|link| link.0 <= parent);
        for (_, child) in links.drain(first..end) {
            signals::send(child, libc::SIGKILL);
            parents.push(child);
        }
    }
}

/// The `/proc` of another PID namespace shows IDs that mean other processes to us.
pub fn is_visible() -> bool {
    fs::read_link("/proc/self").is_ok_and(|link| link == Path::new(&Pid::this().to_string()))
}

pub fn all() -> impl Iterator<Item = Pid> {
    let entries = is_visible().then(|| fs::read_dir("/proc").ok()).flatten();
    (entries.into_iter().flatten())
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
        .map(Pid::from_raw)
}

fn state_and_parent(pid: Pid) -> Option<(u8, Pid)> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The name before these fields may hold anything, a parenthesis too.
    let stat = String::from_utf8_lossy(&stat);
    let mut fields = stat.rsplit_once(')')?.1.split_ascii_whitespace();
    let state = fields.next()?.bytes().next()?;
    Some((state, Pid::from_raw(fields.next()?.parse().ok()?)))
}
