//! Finding the programs that are called with `check` and `stop`.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::{Item, Origin};
use crate::check::{Check, Command};
use crate::sys::files;
use crate::text;

/// The second is for distributions without `/usr/libexec`.
const DIRECTORIES: [&str; 3] = [
    "/usr/libexec/health-checker",
    "/usr/lib/health-checker",
    "/usr/local/libexec/health-checker",
];

/// What editors and package managers leave behind.
const LEFTOVERS: &str =
    "bak disabled new old orig pacnew pacorig pacsave rej rpmnew rpmorig rpmsave swp";

pub fn find(only: Option<&Path>, mistakes: &mut Vec<String>) -> Vec<Item> {
    let installed = DIRECTORIES.map(Path::new);
    let mut directories_seen = HashSet::new();
    let mut names_seen = HashSet::new();
    let mut items = Vec::new();
    for directory in only.as_ref().map_or(&installed[..], std::slice::from_ref) {
        // One may be a link to another.
        if directory
            .canonicalize()
            .is_ok_and(|real| !directories_seen.insert(real))
        {
            continue;
        }
        let paths = files::if_present(list(directory)).unwrap_or_else(|error| {
            mistakes.push(format!(
                "{}: {}",
                directory.display(),
                text::os_error(&error)
            ));
            None
        });
        for path in paths.into_iter().flatten().filter(|path| is_plugin(path)) {
            let file_name = path.file_name().unwrap_or_default().to_string_lossy();
            let name = if names_seen.insert(file_name.to_string()) {
                file_name
            } else {
                path.to_string_lossy()
            };
            let check = Check::Command(Command::new(&path, ["check"]));
            let item = Item::new(&name, Origin::Plugin(path.clone()), Ok(check));
            items.push(Item {
                stop: Some(Command::new(&path, ["stop"])),
                ..item
            });
        }
    }
    items
}

fn list(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let mut names = fs::read_dir(directory)?
        .map(|file| Ok(file?.file_name()))
        .collect::<io::Result<Vec<_>>>()?;
    names.sort();
    Ok(names.iter().map(|name| directory.join(name)).collect())
}

fn is_plugin(path: &Path) -> bool {
    let name = path
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase();
    let ending = name.rsplit_once('.').map_or("", |(_, ending)| ending);
    let is_leftover = name.starts_with(['.', '#'])
        || name.ends_with('~')
        || ending.starts_with("dpkg-")
        || ending.starts_with("ucf-")
        || LEFTOVERS.split(' ').any(|leftover| leftover == ending);
    if is_leftover || name.starts_with("readme") {
        return false;
    }
    match fs::metadata(path) {
        Ok(file) if !file.is_file() => false,
        Ok(file) if file.permissions().mode() & 0o111 != 0 => true,
        Ok(_) => {
            if ending == "sh" || first_line(path).starts_with(b"#!") {
                log::warn!(
                    "{} is not run, as it is not executable; chmod +x it",
                    path.display()
                );
            }
            false
        }
        Err(error) => {
            log::warn!("{} is not run: {}", path.display(), text::os_error(&error));
            false
        }
    }
}

/// Why a script that has failed never had a chance.
pub fn slip(path: &Path) -> Option<String> {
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
