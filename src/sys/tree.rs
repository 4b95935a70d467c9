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
    let mut doomed = if is_visible() {
        children(root)
    } else {
        Vec::new()
    };
    while let Some(pid) = doomed.pop() {
        // Look first: its children go to another parent when it dies.
        doomed.extend(children(pid));
        signals::send(pid, libc::SIGKILL);
    }
}

/// Zombies included. Unlike a scan of all processes, this is quick on a busy machine too.
pub fn children(pid: Pid) -> Vec<Pid> {
    let threads = fs::read_dir(format!("/proc/{pid}/task"))
        .into_iter()
        .flatten()
        .flatten();
    let lists: Vec<_> = threads
        .filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok())
        .collect();
    let ids = lists.iter().flat_map(|list| list.split_ascii_whitespace());
    ids.filter_map(|id| id.parse().ok().map(Pid::from_raw))
        .collect()
}

/// The `/proc` of another PID namespace shows IDs that mean other processes to us.
pub fn is_visible() -> bool {
    fs::read_link("/proc/self").is_ok_and(|link| link == Path::new(&Pid::this().to_string()))
}

fn state_and_parent(pid: Pid) -> Option<(u8, Pid)> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The name before these fields may hold anything, a parenthesis too.
    let stat = String::from_utf8_lossy(&stat);
    let mut fields = stat.rsplit_once(')')?.1.split_ascii_whitespace();
    let state = fields.next()?.bytes().next()?;
    Some((state, Pid::from_raw(fields.next()?.parse().ok()?)))
}
