//! Which checks run, and what their results mean.

mod declared;
mod faults;
mod greenboot;
mod plugins;
mod stock;
mod units;
