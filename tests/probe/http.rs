//! HTTP, against nginx.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Stdio;
use std::time::Duration;

use crate::servers::{Server, listener, scripted};
use crate::{Verdict, probe};

#[test]
fn the_status_decides() {
    let Some(nginx) = Server::nginx() else { return };
    nginx.probe("http://127.0.0.1:PORT/ok").passes();
    nginx.probe("http://127.0.0.1:PORT/empty").passes();
    // It leads to /ill, so it is not followed.
    nginx.probe("http://127.0.0.1:PORT/moved").passes();
    nginx
        .probe("http://127.0.0.1:PORT/locked")
        .refuses("HTTP status 401 Unauthorized");
    nginx
        .probe("http://127.0.0.1:PORT/ill")
        .fails("HTTP status 503");

    nginx
        .probe("http://127.0.0.1:PORT/locked --status 200-204,401")
        .passes();
    nginx
        .probe("--status='204, 401' http://127.0.0.1:PORT/empty")
        .passes();
    nginx
        .probe("http://127.0.0.1:PORT/moved --status 200-204,401")
        .fails("302");
}

#[test]
fn contains_looks_at_the_body_of_a_healthy_reply() {
    let Some(nginx) = Server::nginx() else { return };
    nginx
        .probe("http://127.0.0.1:PORT/ok --contains 'is well'")
        .passes();
    nginx
        .probe("http://127.0.0.1:PORT/ok --contains nginx")
        .fails("lacks");
    nginx
        .probe("http://127.0.0.1:PORT/ok --contains hunter2")
        .fails("lacks");
    nginx
        .probe("http://127.0.0.1:PORT/empty --contains well")
        .fails("lacks");
    nginx
        .probe("http://127.0.0.1:PORT/ill --contains well")
        .fails("503");

    fs::write(
        nginx.dir.path().join("large"),
        "x".repeat(5 << 20) + "fin é",
    )
    .unwrap();
    nginx
        .probe("http://127.0.0.1:PORT/large --contains 'fin é'")
        .passes();
}

#[test]
fn a_url_may_be_typed_in_many_ways() {
    let Some(nginx) = Server::nginx() else { return };
    fs::write(nginx.dir.path().join("index.html"), "home").unwrap();
    nginx
        .probe("http://localhost:PORT/echo?--a=b --contains --a=b")
        .passes();
    // nginx listens on 127.0.0.1 alone.
    nginx.probe("http://localhost:PORT/ok").passes();
    nginx.probe("HTTP://LocalHost:PORT/ok#top").passes();
    nginx
        .probe("http://localhost:PORT --contains home")
        .passes();
    nginx
        .probe("http://localhost:PORT?a=b --contains home")
        .passes();
    nginx
        .probe("http://localhost:PORT/echo?a=%20&b --contains query=a=%20&b;")
        .passes();
    nginx
        .probe("http://app/echo --unix-socket http.sock --contains 'host=app '")
        .passes();
}

#[test]
fn no_proxy_is_used() {
    let Some(nginx) = Server::nginx() else { return };
    let (proxy, port) = listener();
    let variables = ["http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"];
    let variables = variables.map(|name| (name, format!("http://127.0.0.1:{port}")));
    nginx
        .probe("http://127.0.0.1:PORT/ok")
        .envs(variables)
        .passes();
    proxy.set_nonblocking(true).unwrap();
    assert!(proxy.accept().is_err());
}

#[test]
fn headers_replace_the_defaults() {
    let Some(nginx) = Server::nginx() else { return };
    let echo = |options: &str| nginx.probe(&format!("http://127.0.0.1:PORT/echo {options}"));
    echo("--contains 'host=127.0.0.1:PORT agent=health-probe/'").passes();
    echo("--header 'Host: app' --header user-agent:me --contains 'host=app agent=me '").passes();
    let long = "x".repeat(7000);
    echo(&format!(
        "--header 'User-Agent: {long}' --contains '={long} '"
    ))
    .passes();

    let file = "\u{feff}HOST: app\r\n\r\n  Authorization:  Bearer hunter2 \r\n";
    fs::write(nginx.dir.path().join("headers"), file).unwrap();
    echo("--header @headers --contains 'host=app '").passes();
    echo("--header @headers --contains 'auth=Bearer hunter2 q'").passes();

    let file = "#Host: old\r# a remark\rUser-Agent: é\r";
    fs::write(nginx.dir.path().join("headers"), file).unwrap();
    echo("--header @headers --contains 'agent=é '").passes();

    let mut piped = echo("--header @/dev/stdin --contains 'host=late '");
    let mut piped = piped.stdin(Stdio::piped()).spawn().unwrap();
    std::thread::sleep(Duration::from_millis(100));
    piped
        .stdin
        .take()
        .unwrap()
        .write_all(b"Host: late\n")
        .unwrap();
    assert!(piped.wait().unwrap().success());
}

#[test]
fn credentials_are_sent_and_never_shown() {
    let Some(nginx) = Server::nginx() else { return };
    // "me:p@ss"
    nginx
        .probe("http://me:p%40ss@localhost:PORT/echo --contains 'Basic bWU6cEBzcw=='")
        .passes();
    nginx
        .probe("http://me:hunter2@localhost:PORT/locked?key=hunter2")
        .refuses("401");
    let log_in = |password: &[u8]| {
        fs::write(nginx.dir.path().join("password"), password).unwrap();
        nginx.probe("http://me@localhost:PORT/locked --password-file password")
    };
    log_in(b"hunter2").refuses("401");
    log_in(b"hunter2\xe9").refuses("not UTF-8");
    log_in(b"me\nhunter2").refuses("several lines");
}

#[test]
fn a_method_and_a_body_are_sent() {
    let Some(nginx) = Server::nginx() else { return };
    for (options, seen) in [
        ("", "GET  "),
        ("--method post", "POST 0 "),
        ("--method PROPFIND", "PROPFIND  "),
        ("--body a=é", "POST 4 application/x-www-form-urlencoded"),
        ("--method GET --body {}", "GET 2 application/json"),
        ("--body {} --header Content-Type:a/b", "POST 2 a/b"),
    ] {
        let line = format!("http://localhost:PORT/method {options} --contains '<{seen}>'");
        nginx.probe(&line).passes();
    }
    nginx
        .probe("http://localhost:PORT/ok --method HEAD")
        .passes();

    let address = scripted(|mut client| {
        let mut request = Vec::new();
        while !request.ends_with(b"\r\n\r\nping") {
            request.push(0);
            client.read_exact(request.last_chunk_mut::<1>().unwrap())?;
        }
        client.write_all(b"HTTP/1.1 204 No Content\r\n\r\n")
    });
    probe(&format!("http://{address}/ --body ping")).passes();
}

#[test]
fn a_closed_port_is_unhealthy() {
    // The near end of a connection holds a port on which nobody listens.
    let (_listener, port) = listener();
    let held = TcpStream::connect(("127.0.0.1", port)).unwrap();
    let address = held.local_addr().unwrap();
    let reason = format!("cannot connect to {address}: Connection refused");
    probe(&format!("http://me:hunter2@{address}/")).fails(&reason);
    probe(&format!("tcp://{address}")).fails(&reason);
}

#[test]
fn a_hundred_probes_leave_nothing_in_the_log() {
    let Some(nginx) = Server::nginx() else { return };
    fs::write(nginx.dir.path().join("page"), "x".repeat(200_000)).unwrap();
    let before = nginx.log();
    let mut lines = vec![
        "http://localhost:PORT/ok",
        "http://localhost:PORT/page --contains x",
    ];
    if cfg!(feature = "tls") {
        lines.push("https://localhost:TLS/ok --cacert ca.pem");
        lines.push("https://localhost:TLS/page --cacert ca.pem");
    }
    for line in lines.iter().cycle().take(100) {
        nginx.probe(line).passes();
    }
    assert_eq!(nginx.log(), before);
}
