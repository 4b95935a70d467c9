//! Reading the menu from the loader's variables and partitions.

use std::fs;
use std::path::{Path, PathBuf};

use super::entry::Entry;
use super::entry_file::{self, Contents};
use super::{Choices, Menu, Observed, efi, menu::GRUB, pin, try_options};
use crate::boot::chooser::fingerprint::Fingerprinter;
use crate::boot::chooser::ordinary::Payload;
use crate::boot::chooser::{Survey, marks};
use crate::boot::platform::system;
use crate::stored;
use crate::sys::files;
use crate::text;

/// Where the ESP or the XBOOTLDR partition can be.
const PARTITIONS: [&str; 3] = ["/efi", "/boot/efi", "/boot"];
const ENTRY_DIRECTORIES: [(&str, &str); 2] = [("loader/entries", ".conf"), ("EFI/Linux", ".efi")];
const LOADER_CONF: &str = "loader/loader.conf";
const PCR_POLICY: &str = "/var/lib/systemd/pcrlock.json";
const SAVED: &str = "@saved";
/// The bits of `LoaderFeatures` for a default entry, a one-shot entry and boot counting.
const NEEDED_FEATURES: u64 = 0b11100;

/// An entries directory proves nothing: Fedora's GRUB has one, and neither counts nor obeys.
pub fn survey(survey: &mut Survey) -> Result<Option<Menu>, String> {
    let partitions = Partitions(if survey.skips_boot_partitions {
        &[]
    } else {
        &PARTITIONS
    });
    let Some(selected) = efi::text("LoaderEntrySelected")? else {
        let has_no_variables =
            fs::read_dir(efi::DIRECTORY).is_ok_and(|mut all| all.next().is_none());
        if has_no_variables
            && partitions.find("EFI/systemd").is_some()
            && partitions
                .find("grub")
                .or(partitions.find("grub2"))
                .is_none()
        {
            return Err(format!(
                "the loader's variables cannot be read: {} is empty",
                efi::DIRECTORY
            ));
        }
        return Ok(None);
    };
    let loader = efi::text("LoaderInfo")?.unwrap_or_else(|| "a BLS loader".to_owned());
    let is_grub = loader.starts_with(GRUB);
    // grub2-bls does all three without saying so. Limine names its entry, but does not count.
    if !is_grub && efi::flags("LoaderFeatures")? & NEEDED_FEATURES != NEEDED_FEATURES {
        return Ok(None);
    }
    let read_note = |path: PathBuf| {
        stored::read(&path).map_err(|error| {
            format!(
                "{} cannot be read: {}",
                path.display(),
                text::os_error(&error)
            )
        })
    };
    let observed = Observed {
        loader,
        selected,
        listed: efi::list("LoaderEntries")?,
        count_path: efi::text("LoaderBootCountPath")?,
        files: partitions.entries(&mut survey.fingerprinter),
        partition: partitions.home(),
        choices: choices(is_grub, &partitions, &mut survey.warnings)?,
        note: partitions.find(pin::NOTE).map_or(Ok(None), read_note),
        tries: system::kernel_tries(&mut survey.warnings),
    };
    Ok(Some(Menu {
        has_pcr_policy: Path::new(PCR_POLICY).exists(),
        ..observed.into_menu(survey.booted.as_ref())
    }))
}

fn choices(
    is_grub: bool,
    partitions: &Partitions,
    warnings: &mut Vec<String>,
) -> Result<Choices, String> {
    let last_booted = efi::text("LoaderEntryLastBooted")?;
    let resolve = |pattern: String| {
        if pattern == SAVED {
            last_booted.clone()
        } else {
            Some(pattern)
        }
    };
    let loader_conf = partitions.loader_conf()?;
    let mut setting = |name: &str| setting(&loader_conf, name, warnings);

    let variable = efi::text("LoaderEntryDefault")?;
    let file = (is_grub.then(|| partitions.grubenv_default()).flatten()).or(setting("default"));
    Ok(Choices {
        is_saved: variable
            .as_ref()
            .or(file.as_ref())
            .is_some_and(|default| default == SAVED),
        one_shot: efi::text("LoaderEntryOneShot")?.and_then(resolve),
        preferred: efi::text("LoaderEntryPreferred")?
            .or(setting("preferred"))
            .and_then(resolve),
        variable: variable.and_then(resolve),
        file: file.and_then(resolve),
    })
}

/// Reads a setting exactly as strictly as the loader does, since its reading is what boots.
fn setting(loader_conf: &str, name: &str, warnings: &mut Vec<String>) -> Option<String> {
    let mut setting = None;
    for (key, value) in entry_file::settings(loader_conf) {
        if key == name {
            setting = Some(value.to_owned());
        } else if key
            .trim_start_matches('\u{feff}')
            .eq_ignore_ascii_case(name)
        {
            warnings.push(format!(
                "{LOADER_CONF}: the loader ignores {key:?}; write \"{name}\" in lower case, with no byte order mark"
            ));
        }
    }
    setting
}

struct Partitions(&'static [&'static str]);

impl Partitions {
    fn paths(&self) -> impl Iterator<Item = &Path> {
        self.0.iter().map(Path::new)
    }

    fn find(&self, file: &str) -> Option<PathBuf> {
        self.paths()
            .map(|partition| partition.join(file))
            .find(|path| path.exists())
    }

    /// Where our own files are, or should go.
    fn home(&self) -> Option<PathBuf> {
        let having = |file: &str| self.paths().find(|partition| partition.join(file).exists());
        let with_entries = || {
            self.paths().find(|partition| {
                ENTRY_DIRECTORIES
                    .iter()
                    .any(|(dir, _)| partition.join(dir).is_dir())
            })
        };
        having(pin::NOTE).or_else(with_entries).map(Path::to_owned)
    }

    fn loader_conf(&self) -> Result<String, String> {
        let Some(path) = self.find(LOADER_CONF) else {
            return Ok(String::new());
        };
        match files::read_up_to(&path, files::LARGEST_FILE) {
            Ok(bytes) => Ok(String::from_utf8_lossy(&bytes).into_owned()),
            Err(error) => Err(format!(
                "{} cannot be read: {}",
                path.display(),
                text::os_error(&error)
            )),
        }
    }

    fn grubenv_default(&self) -> Option<String> {
        let vendors = self
            .paths()
            .flat_map(|partition| fs::read_dir(partition.join("EFI")));
        vendors.flatten().flatten().find_map(|vendor| {
            let variables = files::read_text(vendor.path().join("grubenv")).ok()?;
            variables
                .lines()
                .find_map(|line| line.strip_prefix("default="))
                .map(str::to_owned)
        })
    }

    fn entries(&self, fingerprinter: &mut Fingerprinter) -> Vec<Entry> {
        let mut entries: Vec<Entry> = Vec::new();
        for partition in self.paths() {
            let earlier = entries.len();
            for (directory, suffix) in ENTRY_DIRECTORIES {
                let directory = partition.join(directory);
                for file in fs::read_dir(&directory).into_iter().flatten().flatten() {
                    let mut entry = Entry::named(&file.file_name().to_string_lossy());
                    if entry.suffix() != suffix || entry.id.starts_with('.') {
                        continue;
                    }
                    entry.directory = Some(directory.clone());
                    // An entry whose file cannot be read keeps its name, and proves nothing.
                    let _ = read_entry(&mut entry, partition, &file.path(), fingerprinter);
                    // A partition may be mounted twice.
                    let is_same = |seen: &Entry| {
                        seen.file_name() == entry.file_name()
                            && seen.fingerprint == entry.fingerprint
                    };
                    if !entries[..earlier].iter().any(is_same) {
                        entries.push(entry);
                    }
                }
            }
        }
        entries
    }
}

fn read_entry(
    entry: &mut Entry,
    partition: &Path,
    path: &Path,
    fingerprinter: &mut Fingerprinter,
) -> std::io::Result<()> {
    let locate = |file: &String| partition.join(file.replace('\\', "/").trim_start_matches('/'));
    let (contents, images) = if entry.suffix() == ".efi" {
        (Contents::of_image(path)?, vec![path.to_owned()])
    } else {
        let conf = Contents::of_conf(path)?;
        let images = conf.uki.iter().chain(&conf.images).map(locate).collect();
        match &conf.uki {
            None => (conf, images),
            Some(uki) => {
                let image = Contents::of_image(&locate(uki))?;
                let options = if conf.options.is_empty() {
                    image.options
                } else {
                    conf.options
                };
                (
                    Contents {
                        options,
                        machine_id: conf.machine_id,
                        ..image
                    },
                    images,
                )
            }
        }
    };
    let options = marks::strip(&contents.options);
    entry.has_try_options = entry.suffix() == ".conf"
        && marks::find(&contents.options, marks::TRY) == Some(try_options::TOKEN);
    entry.fingerprint = fingerprinter.of(&images, &options);
    entry.payload = Payload {
        machine_id: contents.machine_id.or(entry.machine_id()),
        has_modules: contents.version.as_deref().is_some_and(system::has_modules),
        options,
        has_kernel: contents.has_kernel,
        has_initrd: contents.has_initrd,
    };
    entry.version = contents.version;
    Ok(())
}
