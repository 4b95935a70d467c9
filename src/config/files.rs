//! Finding the files that an admin or a package has put in place.

use std::fs::{self, Metadata};
use std::io;
use std::path::{Path, PathBuf};

use crate::sys::files;
use crate::text;

pub const DANGLING_LINK: &str = "it is a link that leads nowhere";

/// How the names end that editors and package managers leave behind.
const LEFTOVERS: &str =
    "bak disabled new old orig pacnew pacorig pacsave rej rpmnew rpmorig rpmsave swp";

/// The text of a file, or `None` if there is no such file. A link that leads nowhere is an error,
/// since somebody meant it to be read.
pub fn read(path: &Path) -> Option<io::Result<String>> {
    unless_absent(path, files::read_text(path))
}

/// The names in a directory, in order, or `None` as for [`read`].
pub fn list(directory: &Path) -> Option<io::Result<Vec<PathBuf>>> {
    let listing = fs::read_dir(directory).and_then(|files| {
        let mut paths = (files.map(|file| Ok(file?.path()))).collect::<io::Result<Vec<_>>>()?;
        paths.sort();
        Ok(paths)
    });
    unless_absent(directory, listing)
}

fn unless_absent<T>(path: &Path, result: io::Result<T>) -> Option<io::Result<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => path
            .is_symlink()
            .then(|| Err(io::Error::other(DANGLING_LINK))),
        other => Some(other),
    }
}

/// The regular files in a directory of scripts, in order, less the leftovers. A link that leads
/// nowhere is among them, with its own metadata.
pub fn list_programs(directory: &Path, mistakes: &mut Vec<String>) -> Vec<(PathBuf, Metadata)> {
    let paths = list(directory).transpose().unwrap_or_else(|error| {
        mistakes.push(text::file_error(directory, &error));
        None
    });
    let paths = paths
        .into_iter()
        .flatten()
        .filter(|path| !is_leftover(path));
    let files = paths.filter_map(|path| match fs::metadata(&path) {
        Ok(file) => file.is_file().then_some((path, file)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            fs::symlink_metadata(&path).ok().map(|link| (path, link))
        }
        Err(error) => {
            log::warn!("{} is not run: {}", path.display(), text::os_error(&error));
            None
        }
    });
    files.collect()
}

pub fn is_leftover(path: &Path) -> bool {
    let name = file_name(path).to_lowercase();
    let ending = name.rsplit_once('.').map_or("", |(_, ending)| ending);
    name.starts_with(['.', '#'])
        || name.starts_with("readme")
        || name.ends_with('~')
        || ending.starts_with("dpkg-")
        || ending.starts_with("ucf-")
        || LEFTOVERS.split(' ').any(|leftover| leftover == ending)
}

pub fn file_name(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default();
    name.to_string_lossy().into_owned()
}
