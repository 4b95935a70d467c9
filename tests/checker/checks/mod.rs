//! Which checks run, and what their results mean.

mod declared;
mod faults;
mod plugins;
mod stock;
