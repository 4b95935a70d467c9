//! Loaders with systemd's Boot Loader Interface: systemd-boot, and openSUSE's grub2-bls.

pub mod efi;
pub mod entry;
pub mod entry_file;
mod menu;
mod observed;
pub mod pin;
mod plan;
mod step;
mod survey;
mod try_options;

pub use menu::{Choices, Menu};
pub use observed::Observed;
pub use step::Step;
pub use survey::survey;
