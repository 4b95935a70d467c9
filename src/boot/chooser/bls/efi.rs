//! The EFI variables of systemd's Boot Loader Interface. One that is absent is a fact; one that
//! cannot be read is an error.

use crate::sys::files;
use crate::text;

pub const DIRECTORY: &str = "/sys/firmware/efi/efivars";
const VENDOR: &str = "4a67b082-0a4c-41cf-b6c7-440b29bb8c4f";
const ATTRIBUTES: usize = 4;

fn read(name: &str) -> Result<Vec<u8>, String> {
    let variable = files::read_up_to(format!("{DIRECTORY}/{name}-{VENDOR}"), files::LARGEST_FILE);
    let unreadable = |error| {
        format!(
            "the EFI variable {name} cannot be read: {}",
            text::os_error(&error)
        )
    };
    Ok(files::if_present(variable)
        .map_err(unreadable)?
        .unwrap_or_default())
}

pub fn list(name: &str) -> Result<Vec<String>, String> {
    Ok(decode(&read(name)?))
}

pub fn text(name: &str) -> Result<Option<String>, String> {
    Ok(list(name)?.into_iter().next())
}

pub fn flags(name: &str) -> Result<u64, String> {
    let variable = read(name)?;
    let value = variable
        .get(ATTRIBUTES..)
        .and_then(|value| value.try_into().ok());
    Ok(value.map_or(0, u64::from_le_bytes))
}

/// When the loader started and finished, to the microsecond: as good as a name for one run of it.
pub fn start_time() -> Option<String> {
    let time = |name| text(name).ok()?;
    Some(format!(
        "{}-{}",
        time("LoaderTimeInitUSec")?,
        time("LoaderTimeExecUSec")?
    ))
}

/// After the attributes come strings in UTF-16LE, each ended by a NUL.
pub fn decode(variable: &[u8]) -> Vec<String> {
    let pairs = variable
        .get(ATTRIBUTES..)
        .unwrap_or_default()
        .chunks_exact(2);
    let units: Vec<_> = pairs
        .map(|pair| u16::from_le_bytes([pair[0], pair[1]]))
        .collect();
    let strings = units
        .split(|unit| *unit == 0)
        .filter(|string| !string.is_empty());
    strings.map(String::from_utf16_lossy).collect()
}
