//! Servers on loopback, each in a directory of its own, and gone when dropped.

pub mod databases;

use std::fs;
use std::io::{BufRead, BufReader};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread;

use tempfile::TempDir;

use crate::support::{eventually, has_program, require};

const HERE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/probe/servers");

pub struct Process(pub Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub struct Server {
    process: Process,
    pub dir: TempDir,
    pub port: u16,
    pub tls_port: u16,
}

impl Server {
    pub fn nginx() -> Option<Self> {
        let program = find_daemon("nginx");
        require(program.is_some(), "nginx").then_some(())?;
        let template = fs::read_to_string(format!("{HERE}/nginx.conf")).unwrap();
        Some(Self::on_free_ports(
            certificates()?,
            "nginx.pid",
            |dir, port, tls_port| {
                let config = template
                    .replace("@DIR@", dir.to_str().unwrap())
                    .replace("@HTTP@", &port.to_string())
                    .replace("@HTTPS@", &tls_port.to_string());
                fs::write(dir.join("nginx.conf"), config).unwrap();
                let mut nginx = Command::new(program.as_ref().unwrap());
                nginx
                    .args(["-e", "stderr", "-c", "nginx.conf", "-p"])
                    .arg(dir);
                nginx
            },
        ))
    }

    pub fn redis(options: &[&str]) -> Option<Self> {
        require(has_program("redis-server"), "redis-server").then_some(())?;
        Some(Self::on_free_ports(
            TempDir::new().unwrap(),
            "redis.sock",
            |dir, port, _| {
                let mut redis = Command::new("redis-server");
                redis.args(["--bind", "127.0.0.1", "--save", "", "--unixsocket"]);
                redis.arg(dir.join("redis.sock"));
                redis.args(["--port", &port.to_string()]).args(options);
                redis
            },
        ))
    }

    #[cfg_attr(not(feature = "grpc"), allow(dead_code))]
    pub fn grpc() -> Option<Self> {
        let import = Command::new("/usr/bin/python3")
            .args(["-c", "import grpc, grpc_tools"])
            .output();
        let installed = import.is_ok_and(|output| output.status.success())
            && Path::new("/usr/share/grpc-proto").exists();
        require(
            installed,
            "python3-grpcio, python3-grpc-tools and grpc-proto",
        )
        .then_some(())?;

        let dir = certificates()?;
        let mut python = Command::new("/usr/bin/python3");
        python
            .arg(format!("{HERE}/grpc_server.py"))
            .current_dir(&dir);
        python.env("GRPC_VERBOSITY", "info").stdout(Stdio::piped());
        python.stderr(fs::File::create(dir.path().join("error.log")).unwrap());
        let mut process = Process(python.spawn().unwrap());
        let mut ports = String::new();
        BufReader::new(process.0.stdout.take().unwrap())
            .read_line(&mut ports)
            .unwrap();
        let (port, tls_port) = ports
            .trim()
            .split_once(' ')
            .unwrap_or_else(|| panic!("{:?}", fs::read_to_string(dir.path().join("error.log"))));
        let [port, tls_port] = [port, tls_port].map(|port| port.parse().unwrap());
        Some(Self {
            process,
            dir,
            port,
            tls_port,
        })
    }

    /// Somebody may take a port between our look and the server's start, so it gets a few tries.
    fn on_free_ports(
        dir: TempDir,
        sign: &str,
        command: impl Fn(&Path, u16, u16) -> Command,
    ) -> Self {
        for _ in 0..3 {
            let [port, tls_port] = [listener(), listener()].map(|(_held, port)| port);
            let mut command = command(dir.path(), port, tls_port);
            let mut process = Process(
                command
                    .current_dir(&dir)
                    .stdout(Stdio::null())
                    .spawn()
                    .unwrap(),
            );
            let is_up = || dir.path().join(sign).exists();
            eventually("the server is up or gone", || {
                is_up() || process.0.try_wait().unwrap().is_some()
            });
            if is_up() {
                return Self {
                    process,
                    dir,
                    port,
                    tls_port,
                };
            }
        }
        panic!("the server does not start");
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.dir.path().join("error.log")).unwrap()
    }
}

/// Its name or path. Only root has `/usr/sbin` on the path.
fn find_daemon(name: &str) -> Option<String> {
    let candidates = [name.to_owned(), format!("/usr/sbin/{name}")];
    candidates.into_iter().find(|name| has_program(name))
}

pub fn certificates() -> Option<TempDir> {
    require(has_program("openssl"), "openssl").then_some(())?;
    let dir = TempDir::new().unwrap();
    let made = Command::new(format!("{HERE}/make-certificates"))
        .current_dir(&dir)
        .output()
        .unwrap();
    assert!(made.status.success(), "{made:?}");
    Some(dir)
}

pub fn listener() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

/// Serves each connection with `serve`, until the tests end. Returns `127.0.0.1:PORT`.
pub fn scripted(serve: impl Fn(TcpStream) -> std::io::Result<()> + Send + 'static) -> String {
    let (listener, port) = listener();
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            client.set_nodelay(true).unwrap();
            let _ = serve(client);
        }
    });
    format!("127.0.0.1:{port}")
}

/// The same, after reading an HTTP request.
pub fn scripted_http(serve: impl Fn(TcpStream) -> std::io::Result<()> + Send + 'static) -> String {
    scripted(move |client| {
        let lines = BufReader::new(&client).lines().map_while(Result::ok);
        lines.take_while(|line| !line.is_empty()).for_each(drop);
        serve(client)
    })
}
