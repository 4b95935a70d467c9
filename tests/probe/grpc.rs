//! gRPC, against grpcio.
#![cfg(feature = "grpc")]

use crate::Verdict;
use crate::servers::Server;

#[test]
fn only_serving_passes() {
    let Some(server) = Server::grpc() else { return };
    let ask = |rest: &str| server.probe(&format!("grpc://localhost:PORT{rest}"));
    ask("").passes();
    ask("/").passes();
    ask("/shop.Cart").passes();
    ask(&format!("/{}", "long.".repeat(60))).passes();
    ask("/resting").fails("NOT_SERVING");
    ask("/unsure").fails("health is UNKNOWN");
    ask("/absent").fails("does not know the service");
    ask("/guarded").refuses("UNAUTHENTICATED");
    ask("/guarded --header 'Token: hunter2' --header 'Host: app'").passes();
    ask(" --unix-socket grpc.sock").passes();
    ask(" --unix-socket bare.sock").fails("lacks grpc.health.v1");
    ask("/slow --timeout 300ms").fails("timed out");
}

#[test]
#[cfg(feature = "tls")]
fn grpcs_is_verified() {
    let Some(server) = Server::grpc() else { return };
    server
        .probe("grpcs://localhost:TLS --cacert ca.pem")
        .passes();
    server
        .probe("grpcs://localhost:TLS/resting --insecure")
        .fails("NOT_SERVING");
    server
        .probe("grpcs://localhost:TLS --cacert self.pem")
        .fails("not trusted");
    server.probe("grpcs://localhost:PORT --insecure").fails("");
    server.probe("grpc://localhost:TLS").fails("");
}

#[test]
fn a_web_server_is_not_taken_for_grpc() {
    let Some(nginx) = Server::nginx() else { return };
    nginx.probe("grpc://localhost:PORT").fails("");
    nginx
        .probe("grpc://localhost --unix-socket http2.sock")
        .fails("HTTP status 502");
}

#[test]
fn a_hundred_probes_leave_nothing_in_the_log() {
    let Some(server) = Server::grpc() else { return };
    let before = server.log();
    let mut lines = vec!["grpc://localhost:PORT"];
    if cfg!(feature = "tls") {
        lines.push("grpcs://localhost:TLS --cacert ca.pem");
    }
    for line in lines.iter().cycle().take(100) {
        server.probe(line).passes();
    }
    assert_eq!(server.log(), before);
}
