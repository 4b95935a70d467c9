//! HTTPS, against nginx.
#![cfg(feature = "tls")]

use std::fs;

use crate::servers::{Server, certificates};
use crate::{Verdict, probe};

#[test]
fn the_certificate_is_verified() {
    let Some(nginx) = Server::nginx() else { return };
    nginx
        .probe("https://localhost:TLS/ok --cacert ca.pem --contains well")
        .passes();
    nginx
        .probe("https://127.0.0.1:TLS/ok --cacert ca.pem")
        .passes();
    nginx
        .probe("https://localhost:TLS/ill --cacert ca.pem")
        .fails("503");
    nginx
        .probe("https://localhost:TLS/ok --cacert self.pem")
        .fails("not trusted");
    nginx.probe("https://localhost:TLS/ok --insecure").passes();
    nginx
        .probe("https://localhost:PORT/ok --insecure")
        .fails("does not speak TLS");

    let old = "--unix-socket tls12.sock --cacert ca.pem --contains TLSv1.2";
    nginx.probe(&format!("https://localhost/ {old}")).passes();
    nginx
        .probe(&format!("https://other/ {old}"))
        .fails("does not list this host");
}

#[test]
fn the_name_may_differ_from_the_address() {
    let Some(nginx) = Server::nginx() else { return };
    let ask = |host: &str, name: &str| {
        let options = format!("--unix-socket marked.sock --cacert ca.pem --tls-name {name}");
        nginx.probe(&format!("https://{host}/ {options}"))
    };
    ask("other", "localhost").passes();
    ask("localhost", "other").fails("does not list this host");
}

#[test]
fn old_cipher_suites_are_named_as_the_cause() {
    let Some(nginx) = Server::nginx() else { return };
    nginx
        .probe("https://localhost/ --unix-socket cbc.sock --insecure")
        .fails("cipher suites, which are ECDHE with AES-GCM or ChaCha20");
}

#[test]
fn the_system_store_is_the_default() {
    let Some(nginx) = Server::nginx() else { return };
    let with_store = |store: &str, options: &str| {
        let mut command = nginx.probe(&format!("https://localhost:TLS/ok {options}"));
        command
            .env("SSL_CERT_FILE", store)
            .env_remove("SSL_CERT_DIR");
        command
    };
    with_store("ca.pem", "").passes();
    with_store("self.pem", "").fails("not trusted");
    with_store("ca.pem", "--cacert self.pem").fails("not trusted");
    with_store("/dev/null", "").refuses("install ca-certificates");
}

#[test]
fn a_self_signed_certificate_can_be_named() {
    let Some(nginx) = Server::nginx() else { return };
    let ask = |host: &str, server: &str, trusted: &str| {
        nginx.probe(&format!(
            "https://{host}/ --unix-socket {server}.sock --cacert {trusted}.pem"
        ))
    };
    ask("localhost", "self", "self").passes();
    ask("localhost", "self", "ca").fails("not trusted");
    ask("other", "self", "self").fails("does not list this host");
    ask("localhost", "expired", "expired").fails("has expired");
    nginx
        .probe("https://other/ --unix-socket expired.sock --insecure")
        .passes();
}

#[test]
fn only_a_current_authority_vouches_for_others() {
    let Some(nginx) = Server::nginx() else { return };
    for (server, trusted, reason) in [
        ("chained", "ca", None),
        ("chained", "middle", None),
        ("self", "self", None),
        ("tls12", "server", None),
        ("marked", "ca", None),
        ("marked", "self", Some("not trusted")),
        ("marked", "impostor", Some("not trusted")),
        ("chained", "self", Some("not trusted")),
        ("forged", "server", Some("not trusted")),
        ("orphan", "expired", Some("authority that is out of date")),
    ] {
        let line = format!("https://localhost/ --unix-socket {server}.sock");
        let mut by_store = nginx.probe(&line);
        by_store
            .env("SSL_CERT_FILE", format!("{trusted}.pem"))
            .env_remove("SSL_CERT_DIR");
        for command in [
            by_store,
            nginx.probe(&format!("{line} --cacert {trusted}.pem")),
        ] {
            match reason {
                None => command.passes(),
                Some(reason) => command.fails(reason),
            }
        }
    }
}

#[test]
fn no_certificate_of_a_bundle_is_lost() {
    let Some(nginx) = Server::nginx() else { return };
    let read = |name: &str| fs::read_to_string(nginx.dir.path().join(name)).unwrap();
    let (other, ca) = (read("self.pem"), read("ca.pem"));
    let with_bundle = |bundle: String| {
        fs::write(nginx.dir.path().join("bundle.pem"), bundle).unwrap();
        nginx.probe("https://localhost:TLS/ok --cacert bundle.pem")
    };
    with_bundle(format!("\u{feff}{other}\u{feff}{ca}")).passes();
    with_bundle(other.trim().to_owned() + &ca).refuses("lines of its own");
    with_bundle(other + &ca.replace("CERTIFICATE", "TRUSTED CERTIFICATE")).refuses("TRUSTED");
}

#[test]
fn a_client_certificate_is_presented() {
    let Some(nginx) = Server::nginx() else { return };
    let ask = |options: &str| {
        nginx.probe(&format!(
            "https://localhost/ --unix-socket mutual.sock --cacert ca.pem {options}"
        ))
    };
    ask("").fails("400");
    ask("--cert client.pem --key client.key").passes();

    let read = |name: &str| fs::read_to_string(nginx.dir.path().join(name)).unwrap();
    let both = format!("\u{feff}{}\n{}", read("client.key"), read("client.pem"));
    fs::write(
        nginx.dir.path().join("both.pem"),
        both.replace('\n', "\r\n"),
    )
    .unwrap();
    ask("--cert both.pem").passes();
}

#[test]
fn unusable_files_are_refused() {
    let Some(dir) = certificates() else { return };
    for (options, reason) in [
        (
            "--cacert absent.pem",
            "cannot read absent.pem: No such file",
        ),
        ("--cacert ca.key", "must hold certificates in PEM form"),
        ("--cacert /dev/zero", "larger than the limit"),
        (
            "--insecure --cert client.pem --key '-----BEGIN KEY-----\nhunter2=='",
            "name of a file",
        ),
        ("--cacert ca.pem --insecure", "remove one"),
        ("--insecure --key client.key", "--key needs --cert"),
        ("--insecure --cert client.pem", "no unencrypted PEM key"),
        (
            "--insecure --cert client.pem --key server.key",
            "not the key of --cert",
        ),
    ] {
        let line = format!("https://localhost/ --unix-socket absent.sock {options}");
        probe(&line).current_dir(&dir).refuses(reason);
    }
}
