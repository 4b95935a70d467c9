//! File lists, held to what `make install` really lays out.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::{
    Names, after, applets, assert_same, between, cargo_deb_table, in_tree, output, read, support,
};

fn install_into(root: &Path, arguments: &str) {
    output(
        Command::new("make")
            .env_remove("MAKEFLAGS")
            .arg(format!("DESTDIR={}", root.display()))
            .arg(format!("BINARY={}", support::BINARY))
            .args(arguments.split(' ')),
    );
}

fn install(arguments: &str) -> TempDir {
    let root = TempDir::new().unwrap();
    install_into(root.path(), arguments);
    root
}

fn find(root: &TempDir, expression: &str) -> Names {
    let found = output(
        Command::new("find")
            .arg(root.path())
            .args(expression.split(' '))
            .args(["-printf", "/%P\\n"]),
    );
    found.lines().map(String::from).collect()
}

/// Files, links and empty directories.
fn contents(root: &TempDir) -> Names {
    find(root, "( ! -type d -o -empty )")
}

#[test]
fn every_applet_gets_a_link_and_completions_that_resolve() {
    let root = install("install");
    let links = find(&root, "-type l -path */usr/local/*bin/*");
    let names = links.iter().map(|link| link.rsplit('/').next().unwrap());
    assert_same(
        "the Makefile",
        &names.map(String::from).collect(),
        &applets(),
    );
    assert_eq!(find(&root, "( -xtype l -o -lname /* )"), Names::new());
}

#[test]
fn the_unit_calls_the_link_wherever_sbin_is() {
    for sbindir in ["/usr/sbin", "/usr/bin", "/opt/tools"] {
        let root = install(&format!("install prefix=/usr sbindir={sbindir}"));
        let unit = root
            .path()
            .join("usr/lib/systemd/system/health-checker.service");
        let unit = fs::read_to_string(unit).unwrap();
        let commands = after(&unit, "Exec");
        assert!(!commands.is_empty());
        for command in commands {
            let program = root.path().join(between(command, "/", " "));
            assert!(program.is_file(), "Exec{command} with sbindir={sbindir}");
        }
    }
}

#[test]
fn installing_again_keeps_the_configuration() {
    let root = install("install");
    let file = root.path().join("etc/health-checker.conf");
    fs::write(&file, "edited").unwrap();
    install_into(root.path(), "install");
    assert_eq!(fs::read_to_string(file).unwrap(), "edited");
}

#[test]
fn uninstalling_leaves_only_what_the_admin_wrote() {
    for layout in ["family=debian", "family=arch prefix=/usr", "family=suse"] {
        let root = install(&format!("install {layout}"));
        install_into(root.path(), &format!("uninstall {layout}"));
        assert_eq!(find(&root, "( ! -type d -o -name *health* )"), Names::new());
    }

    let root = install("install");
    let own = [
        "/etc/health-checker.conf",
        "/usr/local/libexec/health-checker/mine",
    ];
    for file in own {
        fs::write(root.path().join(&file[1..]), "mine").unwrap();
    }
    output(
        Command::new("systemctl")
            .arg("--root")
            .arg(root.path())
            .args(["enable", "health-checker", "health-watch@nginx"]),
    );
    install_into(root.path(), "uninstall");
    assert_eq!(find(&root, "! -type d"), own.map(String::from).into());
}

#[test]
fn the_spec_lists_what_is_installed() {
    let mut spec = read("rpm/healthbox.spec");
    for (name, value) in [
        ("%{_prefix}", "/usr"),
        ("%{_bindir}", "/usr/bin"),
        ("%{_sbindir}", "/usr/sbin"),
        ("%{_libexecdir}", "/usr/libexec"),
        ("%{_datadir}", "/usr/share"),
        ("%{_mandir}", "/usr/share/man"),
        ("%{_unitdir}", "/usr/lib/systemd/system"),
        ("%{_sysconfdir}", "/etc"),
    ] {
        spec = spec.replace(name, value);
    }

    for (package, heading) in [
        ("healthbox", "%files\n"),
        ("healthbox-boot", "%files boot\n"),
    ] {
        let root = install(&format!("install-{package} prefix=/usr family=suse"));
        let mut listed: Names = between(&spec, heading, "\n\n")
            .split_whitespace()
            .filter(|word| word.starts_with('/'))
            .map(|path| path.trim_end_matches('*').to_owned())
            .collect();
        let parents = find(&root, "-type d ! -empty");
        listed.retain(|path| !parents.contains(path));
        // One %doc line takes in that whole directory.
        let mut installed = contents(&root);
        installed.retain(|path| !path.starts_with("/usr/share/doc/"));
        assert_same(heading.trim(), &listed, &installed);
    }
}

#[test]
fn upgrades_keep_every_file_in_etc() {
    let in_etc = |family| {
        let root = install(&format!("install prefix=/usr family={family}"));
        find(&root, "-type f -path */etc/*")
    };
    let spec = read("rpm/healthbox.spec");
    let noreplace = after(&spec, "%config(noreplace) %{_sysconfdir}").into_iter();
    let noreplace = noreplace.map(|path| format!("/etc{path}"));
    assert_same("%config(noreplace)", &noreplace.collect(), &in_etc("suse"));

    let pkgbuild = read("arch/PKGBUILD");
    let backup = between(&pkgbuild, "backup=(", ")").split(' ');
    let backup = backup.map(|path| format!("/{}", path.trim_matches('\'')));
    assert_same("backup=", &backup.collect(), &in_etc("arch"));
}

/// Where cargo-deb puts one asset.
fn destinations(asset: &Value) -> Vec<String> {
    let destination = format!("/{}", asset["dest"].as_str().unwrap());
    if !destination.ends_with('/') {
        // A README holds the place of an empty directory.
        return vec![destination.trim_end_matches("/README").to_owned()];
    }
    let (directory, name) = asset["source"].as_str().unwrap().rsplit_once('/').unwrap();
    let Some(suffix) = name.strip_prefix('*') else {
        return vec![destination + name];
    };
    fs::read_dir(in_tree(directory))
        .unwrap()
        .map(|entry| {
            format!(
                "{destination}{}",
                entry.unwrap().file_name().to_string_lossy()
            )
        })
        .filter(|path| path.ends_with(suffix))
        .collect()
}

#[test]
fn cargo_deb_packs_what_debian_rules_installs() {
    let main = cargo_deb_table();
    let rules = read("debian/rules");
    let layout = after(&rules, "LAYOUT =")[0];
    for (package, table) in [
        ("healthbox", &main),
        ("healthbox-boot", &main["variants"]["boot"]),
    ] {
        let assets = table["assets"].as_array().unwrap();
        let packed = assets.iter().flat_map(destinations).collect();
        let root = install(&format!("install-{package} {layout}"));
        assert_same(&format!("cargo-deb's {package}"), &packed, &contents(&root));
    }
}

#[test]
fn the_install_page_names_each_hook_where_it_is_installed() {
    let page = read("docs/install.md");
    let table = between(&page, "\n## The hooks\n", "\n## ");
    for (family, rows) in [
        ("", "| All |"),
        ("debian", "| Debian, Ubuntu |"),
        ("arch", "| Arch |"),
        ("suse", "| openSUSE |"),
    ] {
        let installed = contents(&install(&format!("install prefix=/usr family={family}")));
        let rows = after(table, rows).concat();
        let places: Vec<_> = rows.split('`').skip(1).step_by(2).collect();
        assert!(!places.is_empty(), "no rows for {family}");
        for place in places {
            let is_installed = installed.iter().any(|path| path.contains(place));
            assert!(is_installed, "{place} with family={family}");
        }
    }
}
