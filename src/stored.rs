//! The format of every file that is ours alone: one JSON object with a version.

use std::io;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::sys::files;
use crate::text;

const VERSION: u64 = 1;
/// A report holds up to 16 KiB of output from each check.
const LARGEST: u64 = 64 << 20;

#[derive(Serialize)]
struct Versioned<'a, T> {
    version: u64,
    #[serde(flatten)]
    contents: &'a T,
}

#[derive(Deserialize)]
struct Header {
    version: u64,
}

pub fn encode<T: Serialize>(contents: &T) -> String {
    // Fails only for maps with keys that are not strings, and we have none.
    serde_json::to_string(&Versioned {
        version: VERSION,
        contents,
    })
    .unwrap_or_default()
        + "\n"
}

/// The error's kind is `InvalidData` for a damaged file, and `Unsupported` for a newer one.
pub fn decode<T: DeserializeOwned>(text: &str) -> io::Result<T> {
    let damaged = |error| {
        io::Error::new(
            io::ErrorKind::InvalidData,
            format!("it is damaged: {error}"),
        )
    };
    let Header { version } = serde_json::from_str(text).map_err(damaged)?;
    if version > VERSION {
        let message = format!(
            "it has format {version}, from a newer healthbox; this one reads up to {VERSION}"
        );
        return Err(io::Error::new(io::ErrorKind::Unsupported, message));
    }
    serde_json::from_str(text).map_err(damaged)
}

pub fn read<T: DeserializeOwned>(path: &Path) -> io::Result<Option<T>> {
    let bytes = files::if_present(files::read_up_to(path, LARGEST))?;
    bytes.map(|bytes| decode(&text::decode(&bytes))).transpose()
}

pub fn write<T: Serialize>(path: &Path, contents: &T, mode: u32) -> io::Result<()> {
    files::replace(path, encode(contents).as_bytes(), mode)
}
