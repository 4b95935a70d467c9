//! Finding the checks that are files: plugins, which are called with `check` and `stop`, and
//! greenboot's scripts.

use std::collections::HashSet;
use std::fs::{File, Metadata};
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use super::item::{Item, Origin};
use crate::boot::config::greenboot;
use crate::check::{Check, Command};
use crate::config;

/// The second is for distributions without `/usr/libexec`.
const DIRECTORIES: [&str; 3] = [
    "/usr/libexec/health-checker",
    "/usr/lib/health-checker",
    "/usr/local/libexec/health-checker",
];

/// greenboot starts its scripts later in the boot than we do, and they count on that.
const GREENBOOT_WAIT: Duration = Duration::from_secs(10);

/// In the order that they run.
pub fn find(only: Option<&Path>, mistakes: &mut Vec<String>) -> Vec<Item> {
    let mut items = match only {
        Some(directory) => plugins(&[directory], mistakes),
        None => {
            let mut items = plugins(&DIRECTORIES.map(Path::new), mistakes);
            items.extend(greenboot_checks("check/required.d", true, mistakes));
            items.extend(greenboot_checks("check/wanted.d", false, mistakes));
            items
        }
    };
    // The second script of one name goes by its path.
    let mut names_seen = HashSet::new();
    for item in &mut items {
        if let (false, Some(path)) = (names_seen.insert(item.name.clone()), item.script()) {
            item.name = path.display().to_string();
        }
    }
    items
}

fn plugins(directories: &[&Path], mistakes: &mut Vec<String>) -> Vec<Item> {
    // One may be a link to another.
    let mut seen = HashSet::new();
    (directories.iter())
        .filter(|directory| {
            !directory
                .canonicalize()
                .is_ok_and(|real| !seen.insert(real))
        })
        .flat_map(|directory| config::list_programs(directory, mistakes))
        .filter(|(path, file)| is_executable(path, file))
        .map(|(path, _)| {
            let check = Check::Command(Command::new(&path, ["check"]));
            Item {
                stop: Some(Command::new(&path, ["stop"])),
                wait: Duration::ZERO,
                ..Item::new(&config::file_name(&path), Origin::Plugin(path), Ok(check))
            }
        })
        .collect()
}

fn greenboot_checks(folder: &str, required: bool, mistakes: &mut Vec<String>) -> Vec<Item> {
    let scripts = greenboot::scripts(folder, mistakes).into_iter();
    let items = scripts.map(|(path, command)| {
        let name = config::file_name(&path);
        Item {
            required,
            wait: if required {
                GREENBOOT_WAIT
            } else {
                Duration::ZERO
            },
            ..Item::new(&name, Origin::Greenboot(path), Ok(Check::Command(command)))
        }
    });
    items.collect()
}

/// Warns of a script that is not.
fn is_executable(path: &Path, file: &Metadata) -> bool {
    let is_executable = file.permissions().mode() & 0o111 != 0;
    let is_shell = path
        .extension()
        .is_some_and(|end| end.eq_ignore_ascii_case("sh"));
    if !is_executable && (is_shell || first_line(path).starts_with(b"#!")) {
        log::warn!(
            "{} is not run, as it is not executable; chmod +x it",
            path.display()
        );
    }
    is_executable
}

/// Why a script that has failed never had a chance.
pub fn encoding_problem(path: &Path) -> Option<String> {
    let line = first_line(path);
    let problem = if line.starts_with("\u{feff}".as_bytes()) {
        "starts with a byte order mark; save it without one"
    } else if line.ends_with(b"\r") && !line.contains(&0) {
        "has DOS line endings; convert it with dos2unix"
    } else {
        return None;
    };
    Some(format!("{}:1: the script {problem}", path.display()))
}

fn first_line(path: &Path) -> Vec<u8> {
    let mut start = Vec::new();
    let _ = File::open(path).and_then(|file| file.take(256).read_to_end(&mut start));
    start
        .into_iter()
        .take_while(|byte| *byte != b'\n')
        .collect()
}
