//! What an entry's file says: a `.conf` file, or a unified kernel image.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use crate::sys::files;
use crate::text;

const LONGEST_SECTION: usize = 64 << 10;

#[derive(Debug, Default, PartialEq)]
pub struct Contents {
    pub version: Option<String>,
    pub machine_id: Option<String>,
    pub options: String,
    /// The files that the loader reads for it, as the entry names them.
    pub images: Vec<String>,
    /// A unified kernel image that the entry refers to.
    pub uki: Option<String>,
    pub has_kernel: bool,
    pub has_initrd: bool,
}

impl Contents {
    pub fn of_conf(path: &Path) -> io::Result<Self> {
        Ok(Self::parse(&files::read_text(path)?))
    }

    pub fn parse(text: &str) -> Self {
        let mut contents = Self::default();
        let mut options = Vec::new();
        for (key, value) in settings(text) {
            let key = key.to_ascii_lowercase();
            match key.as_str() {
                "version" => contents.version = Some(value.to_owned()),
                "machine-id" => contents.machine_id = Some(value.to_ascii_lowercase()),
                "options" => options.push(value),
                "uki" => contents.uki = Some(value.to_owned()),
                "linux" | "initrd" | "efi" | "devicetree" => contents.images.push(value.to_owned()),
                _ => {}
            }
            contents.has_kernel |= key == "linux";
            contents.has_initrd |= key == "initrd";
        }
        contents.options = options.join(" ");
        contents
    }

    /// Reads the section table of a PE file. What follows a second `.profile` is not the default.
    pub fn of_image(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        let read = |offset: usize, length: usize| {
            let mut bytes = vec![0; length];
            file.read_exact_at(&mut bytes, offset as u64)
                .map(|()| bytes)
        };
        let number = |bytes: &[u8]| {
            bytes
                .iter()
                .rfold(0_usize, |sum, byte| (sum << 8) | usize::from(*byte))
        };

        let start = number(&read(0x3c, 4)?);
        let header = read(start, 24)?;
        if !header.starts_with(b"PE\0\0") {
            return Err(io::Error::new(
                io::ErrorKind::InvalidData,
                "it is not a PE file",
            ));
        }
        let table = read(
            start.saturating_add(24 + number(&header[20..22])),
            40 * number(&header[6..8]),
        )?;

        let (mut contents, mut profiles) = (Self::default(), 0);
        for section in table.chunks_exact(40) {
            let text = || -> io::Result<String> {
                let bytes = read(
                    number(&section[20..24]),
                    number(&section[8..12]).min(LONGEST_SECTION),
                )?;
                Ok(text::decode(&bytes)
                    .trim_end_matches('\0')
                    .trim()
                    .to_owned())
            };
            match &section[..8] {
                b".profile" if profiles > 0 => break,
                b".profile" => profiles += 1,
                b".cmdline" => contents.options = text()?,
                b".uname\0\0" => contents.version = Some(text()?),
                b".linux\0\0" => contents.has_kernel = true,
                b".initrd\0" => contents.has_initrd = true,
                _ => {}
            }
        }
        Ok(contents)
    }
}

/// The `KEY VALUE` lines of an entry or of `loader.conf`.
pub fn settings(text: &str) -> impl Iterator<Item = (&str, &str)> {
    let lines = text
        .split(['\n', '\r'])
        .map(str::trim)
        .filter(|line| !line.starts_with('#'));
    lines
        .filter_map(|line| line.split_once([' ', '\t']))
        .map(|(key, value)| {
            let value = value.trim_start();
            let unquoted = value
                .strip_prefix('"')
                .and_then(|value| value.strip_suffix('"'));
            (key, unquoted.unwrap_or(value))
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_may_be_untidy() {
        let clean = Contents::parse("version 7@6.1\nlinux /k\noptions ro quiet\n");
        let untidy =
            "\r\n# version 1\r\nVersion\t 7@6.1 \r\noptions ro\r\nlinux  \"/k\"\r\noptions quiet";
        assert_eq!(Contents::parse(untidy), clean);
        assert_eq!(
            (clean.options.as_str(), clean.has_kernel),
            ("ro quiet", true)
        );
    }
}
