//! Database and DNS probes beside each server's own client, and `--field` at several sizes.

use std::time::Duration;

use crate::measure::{race, table};
use crate::rig::Rig;
use crate::servers::Server;
use crate::steady;
use crate::support::write_file;
use crate::wrapped::Contestant;

pub fn beside_clients(rig: &Rig) {
    let postgres = Server::postgres().expect("postgresql is needed");
    let mariadb = Server::mariadb("127.0.0.1").expect("mariadb is needed");
    let dnsmasq = Server::dnsmasq().expect("dnsmasq is needed");
    write_file(&rig.path("password"), "hunter2");
    let login = format!("--password-file {}", rig.path("password").display());
    let pairs = [
        (
            "postgres://app@127.0.0.1:PORT",
            "pg_isready -h 127.0.0.1 -p PORT -U app",
            &postgres,
        ),
        (
            "postgres://app@127.0.0.1:PORT",
            // Debian's /usr/bin/pg_isready is a Perl script around this.
            "PGSSLMODE=disable /usr/lib/postgresql/*/bin/pg_isready -h 127.0.0.1 -p PORT -U app",
            &postgres,
        ),
        (
            "postgres://app@127.0.0.1:PORT LOGIN",
            "PGPASSWORD=hunter2 psql -X -h 127.0.0.1 -p PORT -U app -c ''",
            &postgres,
        ),
        (
            "mysql://127.0.0.1:PORT",
            "mysqladmin -h 127.0.0.1 -P PORT --skip-ssl ping",
            &mariadb,
        ),
        (
            "mysql://app@127.0.0.1:PORT LOGIN",
            "mysqladmin -h 127.0.0.1 -P PORT --skip-ssl -u app -phunter2 ping",
            &mariadb,
        ),
        (
            "redis://127.0.0.1:PORT",
            "redis-cli -p PORT ping",
            &*rig.redis,
        ),
        (
            "dns://127.0.0.1:PORT/app.test",
            "dig @127.0.0.1 -p PORT app.test",
            &dnsmasq,
        ),
    ];
    table(
        "CPU a check under the wrapper, in ms",
        &["Probe", "Ours", "Client", "Its", "Ratio"],
    );
    for (probe, client, server) in pairs {
        let filled =
            |line: &str| (line.replace("PORT", &server.port.to_string())).replace("LOGIN", &login);
        let mut contestants = vec![
            Contestant::probe(rig, probe, &filled(probe)),
            Contestant::shell(rig, &rig.path("sd-healthcheck"), client, &filled(client)),
        ];
        // A client may need more than a short watchdog leaves it.
        for contestant in &mut contestants {
            (contestant.command).env("SD_HEALTHCHECK_INTERVAL", "400ms");
        }
        let results = steady::watch(contestants, Duration::from_secs(8), 30);
        let (ours, its) = (results[0].cpu, results[1].cpu);
        println!(
            "| {probe} | {ours:.3} | {client} | {its:.2} | {:.0} |",
            its / ours
        );
    }
}

pub fn field(rig: &Rig) {
    table("One run with --field", &["Body, KiB", "CPU, ms"]);
    for size in [4, 40, 400, 4000] {
        let part = r#"{"name":"disk","status":"UP","free":1234.5},"#;
        let parts = part.repeat(size * 1024 / part.len());
        let body = format!(r#"{{"parts":[{parts}null],"status":"UP"}}"#);
        write_file(&rig.nginx.dir.path().join("health"), body);
        let run = rig.line(&format!(
            "health-probe {} --field /status=UP",
            rig.http("health")
        ));
        println!("| {size} | {:.1} |", race(&mut [run], 31)[0].cpu);
    }
}
