//! Manual pages and completions, held to the program's own `--help`.

use std::fs;

use crate::{Names, after, applets, assert_same, between, in_tree, output, read, support};

fn programs() -> Names {
    let mut names = applets();
    names.insert("healthbox".to_owned());
    names
}

/// The long options in a text, less the two that every applet has.
fn options(text: &str) -> Names {
    text.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '-')
        .filter_map(|word| word.strip_prefix("--"))
        .filter(|name| !["", "help", "version"].contains(name))
        .map(String::from)
        .collect()
}

fn options_in_help(program: &str) -> Names {
    let help = output(support::applet(program).arg("--help"));
    // Not the prose, which may mention another program's options.
    let listed = help.lines().filter(|line| line.starts_with("  -"));
    listed
        .flat_map(|line| options(between(line, "  ", "  ")))
        .collect()
}

fn manual_page(program: &str) -> String {
    let section = if program == "health-checker" { 8 } else { 1 };
    read(&format!("man/{program}.{section}"))
}

#[test]
fn manual_pages_describe_every_option() {
    for program in programs() {
        let page = manual_page(&program)
            .replace("\\-", "-")
            .replace("Fl ", "-");
        let described = options(&after(&page, ".It ").join("\n"));
        let offered = options_in_help(&program);
        assert_eq!(
            described, offered,
            "the manual page of {program}, and its --help"
        );
    }
}

#[test]
fn manual_pages_carry_no_version() {
    for entry in fs::read_dir(in_tree("man")).unwrap() {
        let path = entry.unwrap().path();
        let page = fs::read_to_string(&path).unwrap();
        assert_eq!(after(&page, ".Os"), ["healthbox"], "{path:?}");
        let release = concat!("healthbox ", env!("CARGO_PKG_VERSION"));
        assert!(!page.contains(release), "{path:?}");
    }
}

#[test]
fn the_wrappers_page_describes_every_variable() {
    let variables = |text: &str| -> Names {
        text.split(|letter: char| !letter.is_ascii_uppercase() && letter != '_')
            .filter(|word| word.starts_with("SD_HEALTHCHECK_") && !word.ends_with('_'))
            .map(String::from)
            .collect()
    };
    let help = output(support::applet("sd-healthcheck").arg("--help"));
    let page = manual_page("sd-healthcheck");
    assert_same("sd-healthcheck.1", &variables(&page), &variables(&help));
}

#[test]
fn completions_offer_exactly_the_options() {
    let [bash, zsh, fish] =
        ["bash", "zsh", "fish"].map(|shell| read(&format!("completions/healthbox.{shell}")));
    for program in programs() {
        let offered = options_in_help(&program);
        let case = format!("{program})\n");
        let in_fish = after(&fish, &format!("complete -c {program} ")).join("\n");
        assert_eq!(
            options(between(&bash, &case, ";;")),
            offered,
            "bash, {program}"
        );
        assert_eq!(
            options(between(&zsh, &case, ";;")),
            offered,
            "zsh, {program}"
        );
        assert_eq!(
            options(&in_fish.replace("-l ", "--")),
            offered,
            "fish, {program}"
        );
    }
}

#[test]
fn completions_are_registered_for_every_applet() {
    for (shell, prefix) in [
        ("bash", "complete -o default -F _healthbox "),
        ("zsh", "#compdef "),
        ("fish", "for applet in "),
    ] {
        let script = read(&format!("completions/healthbox.{shell}"));
        let names = after(&script, prefix)[0].split(' ').map(String::from);
        assert_same(shell, &names.collect(), &programs());
    }
}
