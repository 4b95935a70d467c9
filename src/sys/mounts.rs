//! What is mounted (`/proc/self/mountinfo`) and what should be (`/etc/fstab`).

use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use super::files;

/// Container hosts have tens of thousands of mounts.
const LARGEST_TABLE: u64 = 64 << 20;

#[derive(Clone, Debug, PartialEq)]
pub struct Mount {
    pub source: String,
    pub point: PathBuf,
    pub fs_type: String,
    options: String,
}

impl Mount {
    pub fn has(&self, flag: &str) -> bool {
        self.options.split(',').any(|option| option == flag)
    }

    pub fn option(&self, name: &str) -> Option<&str> {
        let mut values = self
            .options
            .split(',')
            .filter_map(|option| option.split_once('='));
        values
            .rfind(|(key, _)| *key == name)
            .map(|(_, value)| value)
    }

    /// Whether what is written here may be gone after a reboot.
    pub fn is_volatile(&self) -> bool {
        ["tmpfs", "ramfs", "rootfs", "overlay"].contains(&self.fs_type.as_str())
            || ["/dev/zram", "/dev/ram"]
                .iter()
                .any(|device| self.source.starts_with(device))
    }

    /// The btrfs subvolume's path from the top level, as in `@/.snapshots/2/snapshot`.
    pub fn subvolume(&self) -> Option<&str> {
        Some(self.option("subvol")?.trim_matches('/'))
    }
}

#[derive(Debug, Default, PartialEq)]
pub struct Mounts(pub Vec<Mount>);

impl Mounts {
    pub fn current() -> io::Result<Self> {
        let table = files::read_up_to("/proc/self/mountinfo", LARGEST_TABLE)?;
        Ok(Self::parse_mountinfo(&table))
    }

    /// A machine without an fstab has an empty one.
    pub fn configured() -> io::Result<Self> {
        let table = files::if_present(files::read_text("/etc/fstab"))?;
        Ok(Self::parse_fstab(&table.unwrap_or_default()))
    }

    pub fn parse_mountinfo(table: &[u8]) -> Self {
        let parse = |line: &[u8]| {
            let mut fields = line.split(|byte| *byte == b' ');
            let (point, own_options) = (fields.nth(4)?, fields.next()?);
            let mut fields = fields.skip_while(|field| *field != b"-");
            let (fs_type, source, shared_options) =
                (fields.nth(1)?, fields.next()?, fields.next()?);
            Some(mount(
                source,
                point,
                fs_type,
                &[own_options, b",", shared_options].concat(),
            ))
        };
        Self(
            table
                .split(|byte| *byte == b'\n')
                .filter_map(parse)
                .collect(),
        )
    }

    /// Skips the lines that systemd's generator cannot use either.
    pub fn parse_fstab(table: &str) -> Self {
        let parse = |line: &str| {
            let mut fields = line.split_ascii_whitespace().map(str::as_bytes);
            let source = fields.next().filter(|source| !source.starts_with(b"#"))?;
            let (point, fs_type) = (fields.next()?, fields.next()?);
            Some(mount(
                source,
                point,
                fs_type,
                fields.next().unwrap_or_default(),
            ))
        };
        Self(table.lines().filter_map(parse).collect())
    }

    /// The mount on top at exactly this place.
    pub fn at(&self, point: impl AsRef<Path>) -> Option<&Mount> {
        self.0.iter().rfind(|mount| mount.point == point.as_ref())
    }

    /// The mount that holds a path which has no links in it.
    pub fn holding(&self, path: impl AsRef<Path>) -> Option<&Mount> {
        path.as_ref().ancestors().find_map(|point| self.at(point))
    }
}

fn mount(source: &[u8], point: &[u8], fs_type: &[u8], options: &[u8]) -> Mount {
    Mount {
        source: String::from_utf8_lossy(source).into_owned(),
        point: OsString::from_vec(unescape(point)).into(),
        fs_type: String::from_utf8_lossy(fs_type).into_owned(),
        options: String::from_utf8_lossy(&unescape(options)).into_owned(),
    }
}

/// Both tables write a space as `\040`.
fn unescape(mut field: &[u8]) -> Vec<u8> {
    let mut plain = Vec::with_capacity(field.len());
    loop {
        let (byte, rest) = match field {
            [
                b'\\',
                a @ b'0'..=b'3',
                b @ b'0'..=b'7',
                c @ b'0'..=b'7',
                rest @ ..,
            ] => (((a & 7) << 6) | ((b & 7) << 3) | (c & 7), rest),
            [byte, rest @ ..] => (*byte, rest),
            [] => return plain,
        };
        plain.push(byte);
        field = rest;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_top_mount_counts() {
        let mounts = Mounts::parse_mountinfo(
            b"1 0 0:1 /@ / ro shared:1 - btrfs /dev/vda rw,subvolid=256,subvol=/@\n\
              2 1 0:2 / /my\\040disk rw - autofs systemd-1 rw\n\
              3 2 0:3 / /my\\040disk rw - ext4  rw\n",
        );
        assert_eq!(mounts.at("/my disk/").unwrap().fs_type, "ext4");
        let root = mounts.holding("/var/lib").unwrap();
        assert_eq!((root.subvolume(), root.has("ro")), (Some("@"), true));
    }

    #[test]
    fn an_fstab_may_be_untidy() {
        let clean = Mounts::parse_fstab("UUID=1 /srv btrfs subvol=@/srv,nofail\n");
        let untidy =
            "  # /dev/a /old ext4\r\n\r\n\tUUID=1\t/srv/  btrfs subvol=@/srv,nofail\r\nstray\r\n";
        assert_eq!(Mounts::parse_fstab(untidy), clean);
        assert!(clean.0[0].has("nofail"));
    }
}
