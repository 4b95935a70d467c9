//! Which checks run, and what their results mean.

mod declared;
mod faults;
mod files;
mod greenboot;
mod plugins;
mod settings;
mod standing;
mod stock;
mod timing;
mod units;
