//! Linker options that make a release build smaller and quicker to start.
//! Each is tried first, and left out where the tool chain lacks it.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

/// A twentieth of the file is otherwise relocations. Needs binutils 2.38 and glibc 2.36.
const PACK_RELOCATIONS: &str = "-Wl,-z,pack-relative-relocs";

/// A panic aborts, so these tables, an eighth of the file, serve only a debugger.
const DROP_UNWIND_TABLES: &str =
    "SECTIONS { /DISCARD/ : { *(.eh_frame .gcc_except_table*) } } INSERT AFTER .text;";

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let setting = |name: &str| env::var(name).unwrap_or_default();
    // A trial has to run, and says nothing about a cross compiler.
    if setting("PROFILE") != "release"
        || setting("CARGO_CFG_TARGET_ENV") != "gnu"
        || setting("TARGET") != setting("HOST")
    {
        return;
    }
    let dir: PathBuf = setting("OUT_DIR").into();
    let link_with = |option: &str| {
        if works(option, &dir) {
            println!("cargo::rustc-link-arg-bins={option}");
        }
    };
    link_with(PACK_RELOCATIONS);

    let flags = setting("CARGO_ENCODED_RUSTFLAGS");
    let for_debugging = setting("DEBUG") != "false"
        || flags
            .split('\x1f')
            .any(|flag| flag == "-g" || flag.contains("debuginfo"));
    let script = dir.join("no-unwind-tables.ld");
    if !for_debugging && fs::write(&script, DROP_UNWIND_TABLES).is_ok() {
        link_with(&format!("-Wl,--no-eh-frame-hdr,-T,{}", script.display()));
    }

    // Loading libgcc_s costs time and private pages in every process, for backtraces alone.
    if works("-l:libgcc_eh.a", &dir) {
        println!("cargo::rustc-link-lib=static:-bundle=gcc_eh");
    }
}

/// Whether a program with a relocation links without complaint under this option, and runs.
fn works(option: &str, dir: &Path) -> bool {
    let (source, program) = (dir.join("trial.c"), dir.join("trial"));
    let succeeds = |command: &mut Command| {
        command
            .stderr(Stdio::null())
            .status()
            .is_ok_and(|status| status.success())
    };
    fs::write(
        &source,
        "int zero, *p = &zero; int main(void) { return *p; }\n",
    )
    .is_ok()
        && succeeds(
            Command::new("cc")
                .args(["-fPIE", "-pie", "-Wl,--fatal-warnings", "-o"])
                .args([&program, &source])
                .arg(option),
        )
        && succeeds(&mut Command::new(&program))
}
