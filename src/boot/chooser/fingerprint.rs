//! Telling systems apart by what they boot, whatever their files are called.
//!
//! Fingerprints are stored, so the way that they are made must never change.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

/// Reading whole images would slow every boot. They are compressed, so a change shifts all that
/// follows it, and their ends hold checksums and signatures.
const SAMPLES: u64 = 5;
const SAMPLE_SIZE: u64 = 4096;

/// Remembers each file's digest, as dozens of entries may share a kernel.
#[derive(Default)]
pub struct Fingerprinter {
    digests: HashMap<PathBuf, Option<u64>>,
    images: HashMap<String, Vec<PathBuf>>,
}

impl Fingerprinter {
    /// `images` are the kernel, the initrds and the like. `None` if one of them cannot be read.
    pub fn of(&mut self, images: &[PathBuf], options: &str) -> Option<String> {
        let mut hash = Fnv::default();
        for image in images {
            let digest = self
                .digests
                .entry(image.clone())
                .or_insert_with(|| sample(image).ok());
            hash.add(&(*digest)?.to_le_bytes());
        }
        for word in options.split_whitespace() {
            hash.add(word.as_bytes());
            hash.add(b" ");
        }
        let fingerprint = format!("{:016x}", hash.0);
        self.images.insert(fingerprint.clone(), images.to_vec());
        Some(fingerprint)
    }

    /// When a file of this system was last written, in seconds since 1970.
    pub fn last_change(&self, fingerprint: &str) -> Option<i64> {
        let images = self.images.get(fingerprint)?.iter();
        images
            .filter_map(|image| image.metadata().ok())
            .map(|file| file.mtime().max(file.ctime()))
            .max()
    }
}

fn sample(path: &Path) -> io::Result<u64> {
    let file = File::open(path)?;
    let size = file.metadata()?.len();
    let mut hash = Fnv::default();
    hash.add(&size.to_le_bytes());
    let mut block = vec![0; size.min(SAMPLE_SIZE) as usize];
    for number in 0..SAMPLES {
        let offset = (size - block.len() as u64) * number / (SAMPLES - 1);
        file.read_exact_at(&mut block, offset)?;
        hash.add(&block);
    }
    Ok(hash.0)
}

/// FNV-1a. The standard library's hasher may change from one release to the next.
struct Fnv(u64);

impl Default for Fnv {
    fn default() -> Self {
        Self(0xcbf2_9ce4_8422_2325)
    }
}

impl Fnv {
    fn add(&mut self, bytes: &[u8]) {
        for byte in bytes {
            self.0 = (self.0 ^ u64::from(*byte)).wrapping_mul(0x0100_0000_01b3);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(contents: &[u8], options: &str) -> String {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, contents).unwrap();
        Fingerprinter::default()
            .of(&[file.path().into()], options)
            .unwrap()
    }

    #[test]
    fn contents_and_options_count_and_the_file_name_does_not() {
        let mut image: Vec<u8> = (0..100_000_u32).map(|n| (n % 251) as u8).collect();
        let stored = "75c545d9f32f5de7";
        assert_eq!(of(&image, " ro  quiet"), stored);
        assert_ne!(of(&image, "ro"), stored);
        image[99_999] ^= 1;
        assert_ne!(of(&image, "ro quiet"), stored);
        assert_ne!(of(b"", ""), of(b"x", ""));
    }
}
