//! Versions, build dependencies and licences.

use std::fs;
use std::process::Command;

use tempfile::TempDir;

use crate::{after, between, cargo, cargo_deb_table, in_tree, output, read};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const RUST: &str = env!("CARGO_PKG_RUST_VERSION");

#[test]
fn every_recipe_takes_its_version_from_cargo_toml() {
    let scratch = TempDir::new().unwrap();
    let copy = scratch.path().join("recipe");
    for (recipe, prefix, wanted) in [
        ("debian/changelog", "healthbox (", format!("{VERSION}-1)")),
        ("obs/healthbox.dsc", "Version:", format!("{VERSION}-1")),
        (
            "obs/healthbox.dsc",
            "DEBTRANSFORM-TAR:",
            format!("healthbox-{VERSION}.tar.gz"),
        ),
        ("rpm/healthbox.spec", "Version:", VERSION.to_owned()),
        ("arch/PKGBUILD", "pkgver=", VERSION.to_owned()),
    ] {
        fs::write(&copy, read(recipe)).unwrap();
        output(Command::new(in_tree("scripts/fill-in")).arg("0").arg(&copy));
        let filled = fs::read_to_string(&copy).unwrap();
        assert_eq!(
            after(&filled, prefix)[0].split(' ').next(),
            Some(&*wanted),
            "{recipe}"
        );
    }
}

#[test]
fn the_changelog_has_this_version() {
    let changelog = read("CHANGELOG.md");
    assert!(
        after(&changelog, "## ")
            .iter()
            .any(|heading| heading.contains(VERSION))
    );
}

#[test]
fn recipes_ask_for_the_rust_of_cargo_toml() {
    let (control, spec) = (read("debian/control"), read("rpm/healthbox.spec"));
    for tool in ["cargo", "rustc"] {
        let choice = format!("{tool} (>= {RUST}) | {tool}-web | {tool}-{RUST}");
        assert!(control.contains(&choice), "debian/control lacks {choice}");
    }
    assert!(read("debian/rules").contains(&format!("/usr/lib/rust-{RUST}/bin")));
    for tool in ["cargo", "rust"] {
        assert!(after(&spec, "BuildRequires:").contains(&&*format!("{tool} >= {RUST}")));
    }
}

#[test]
fn the_dsc_repeats_debian_control() {
    let (control, dsc) = (read("debian/control"), read("obs/healthbox.dsc"));
    for field in [
        "Source:",
        "Maintainer:",
        "Standards-Version:",
        "Build-Depends:",
    ] {
        assert_eq!(after(&dsc, field), after(&control, field), "{field}");
    }
    assert_eq!(
        after(&dsc, "Binary:"),
        [after(&control, "Package:").join(", ")]
    );
}

#[test]
fn cargo_deb_has_the_relations_of_debian_control() {
    let (main, control) = (cargo_deb_table(), read("debian/control"));
    for (package, table) in [
        ("healthbox", &main),
        ("healthbox-boot", &main["variants"]["boot"]),
    ] {
        let stanza = between(&control, &format!("Package: {package}\n"), "\n\n");
        for field in ["Recommends", "Provides", "Conflicts", "Replaces"] {
            let wanted = after(stanza, &format!("{field}:")).concat();
            assert_eq!(table[field.to_lowercase()], wanted, "{field} of {package}");
        }
    }
}

#[test]
fn the_declared_licences_cover_every_linked_crate() {
    let spec = read("rpm/healthbox.spec");
    let declared = after(&spec, "License:")[0];
    assert_eq!(between(&read("arch/PKGBUILD"), "license=('", "'"), declared);

    let declared: Vec<_> = declared.split(" AND ").collect();
    let crates = cargo("tree --locked --edges normal,no-proc-macro --prefix none --format {p}|{l}");
    for line in crates.lines() {
        let expression = between(line, "|", " (*)")
            .replace(['(', ')'], "")
            .replace(" / ", "/")
            .replace('/', " OR ");
        let covered = |choice: &str| choice.split(" OR ").any(|one| declared.contains(&one));
        assert!(
            expression.split(" AND ").all(covered),
            "License: does not cover {line}"
        );
    }
}
