//! The examples of the guide and the manual pages, run as they are written.

use crate::side_by_side;

/// The blocks that lie between lines which start with `open` and `close`.
fn blocks<'a>(text: &'a str, open: &str, close: &str) -> Vec<&'a str> {
    let opened = text.split(open).skip(1);
    opened
        .filter_map(|rest| Some(rest.split_once('\n')?.1.split_once(close)?.0))
        .collect()
}

#[test]
fn the_examples_work() {
    side_by_side(&[("nginx", |nginx| {
        nginx.sh("touch /var/www/html/healthz; systemctl start nginx");
        let guide = include_str!("../../docs/watch.md");
        let page = |text| blocks(text, ".Bd -literal", ".Ed");
        let files = [
            blocks(guide, "```ini", "```"),
            page(include_str!("../../man/health-watch.conf.5")),
        ];
        let scripts = [
            page(include_str!("../../man/health-watch.1")),
            blocks(guide, "```sh", "```"),
        ];
        for script in scripts.concat() {
            nginx.sh(script);
        }
        assert!(nginx.status().is_null());

        for file in files.concat() {
            let hurried = format!("{file}Interval=200ms\n");
            nginx.write("/etc/health-watch/nginx.conf", &hurried);
            nginx.sh("health-watch add nginx");
        }
        nginx.sh("rm /var/www/html/healthz");
        nginx.until("grep 'nginx: worker' /var/log/nginx/hung.txt");
        nginx.until("journalctl -p alert | grep 'nginx.service is unhealthy.*404'");
    })]);
}
