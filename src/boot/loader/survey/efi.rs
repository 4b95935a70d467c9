//! The EFI variables of systemd's Boot Loader Interface.

use crate::sys::files;

const VENDOR: &str = "4a67b082-0a4c-41cf-b6c7-440b29bb8c4f";

pub fn list(name: &str) -> Vec<String> {
    let path = format!("/sys/firmware/efi/efivars/{name}-{VENDOR}");
    decode(&files::read_up_to(path, files::LARGEST_FILE).unwrap_or_default())
}

pub fn text(name: &str) -> Option<String> {
    list(name).into_iter().next()
}

/// When the loader started and finished, to the microsecond: as good as a name for one run of it.
pub fn start_time() -> Option<String> {
    Some(format!(
        "{}-{}",
        text("LoaderTimeInitUSec")?,
        text("LoaderTimeExecUSec")?
    ))
}

/// Four bytes of attributes, then strings in UTF-16LE, each ended by a NUL.
pub fn decode(variable: &[u8]) -> Vec<String> {
    let pairs = variable.get(4..).unwrap_or_default().chunks_exact(2);
    let units: Vec<_> = pairs
        .map(|pair| u16::from_le_bytes([pair[0], pair[1]]))
        .collect();
    let strings = units
        .split(|unit| *unit == 0)
        .filter(|string| !string.is_empty());
    strings.map(String::from_utf16_lossy).collect()
}
