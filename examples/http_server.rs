//! A small HTTP server that knows nothing of systemd, for `examples/demo.sh`.
//!
//! `http_server PORT` serves on 127.0.0.1. `http_server` alone prints a free port.

use std::error::Error;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::time::Duration;
use std::{env, thread};

/// As if there were a database to open.
const WARM_UP: Duration = Duration::from_millis(500);

fn main() -> Result<(), Box<dyn Error>> {
    let Some(port) = env::args().nth(1) else {
        println!(
            "{}",
            TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?
                .local_addr()?
                .port()
        );
        return Ok(());
    };
    thread::sleep(WARM_UP);
    for client in TcpListener::bind((Ipv4Addr::LOCALHOST, port.parse()?))?.incoming() {
        let client = client?;
        thread::spawn(move || answer(&client));
    }
    Ok(())
}

fn answer(mut client: &TcpStream) -> io::Result<()> {
    for line in BufReader::new(client).lines() {
        if line?.is_empty() {
            break;
        }
    }
    client.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 3\r\nConnection: close\r\n\r\nok\n")
}
