//! Fetches one package file and proves that it is the pinned one.

use std::env;
use std::fs::File;
use std::io::{self, IsTerminal, Read, Seek, Write};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rattler_conda_types::{Channel, ChannelConfig};
use ring::digest;
use ureq::tls::{RootCerts, TlsConfig};

use super::pins::{CHANNEL, PLATFORM, Package};

/// The address of a mirror of the channel: the directory that holds `linux-64`.
const MIRROR: &str = "TRANCHE_CONDA_MIRROR";
const ATTEMPTS: u32 = 3;

pub(super) fn channel() -> Result<String> {
    let name = env::var(MIRROR).ok().filter(|name| !name.is_empty());
    let config = ChannelConfig::default_with_root_dir(PathBuf::from("/"));
    let channel = Channel::from_str(name.as_deref().unwrap_or(CHANNEL), &config)
        .with_context(|| format!("{MIRROR} is not the address of a conda channel"))?;
    Ok(channel.base_url.to_string())
}

/// Leaves the package in `file`, ready to be read from the start.
pub(super) fn verified(package: &Package, channel: &str, file: &mut File) -> Result<()> {
    let url = format!(
        "{}/{PLATFORM}/{}",
        channel.trim_end_matches('/'),
        package.file
    );
    let mut attempt = 1;
    let sha256 = loop {
        match fetch(package, &url, file) {
            Err(error) if attempt < ATTEMPTS && may_pass(&error) => {
                eprintln!("  {}: {error}; trying again", package.file);
                attempt += 1;
            }
            result => break result,
        }
    };
    let sha256 = sha256.with_context(|| {
        format!(
            "cannot download it. Check the network, HTTPS_PROXY and SSL_CERT_FILE, \
             or set {MIRROR} to the address of a {CHANNEL} mirror"
        )
    })?;
    ensure!(
        sha256 == package.sha256,
        "the download has SHA-256 {sha256}, not the pinned {}; nothing of it was installed",
        package.sha256
    );
    Ok(file.rewind()?)
}

fn may_pass(error: &ureq::Error) -> bool {
    use ureq::Error::{Io, StatusCode, Timeout};
    matches!(error, Io(_) | Timeout(_) | StatusCode(500..))
}

fn fetch(package: &Package, url: &str, file: &mut File) -> Result<String, ureq::Error> {
    file.set_len(0)?;
    file.rewind()?;
    let response = agent(url).get(url).call()?;
    // One byte too many is enough to fail the check.
    let mut body = response.into_body().into_reader().take(package.bytes + 1);
    let mut hash = digest::Context::new(&digest::SHA256);
    let mut progress = Progress::of(package);
    let mut buffer = vec![0; 1 << 16];
    loop {
        let length = body.read(&mut buffer)?;
        if length == 0 {
            break;
        }
        hash.update(&buffer[..length]);
        file.write_all(&buffer[..length])?;
        progress.advance(length);
    }
    let hash = hash.finish();
    Ok(hash.as_ref().iter().map(|b| format!("{b:02x}")).collect())
}

/// Honours the proxy variables, and trusts what the system trusts.
fn agent(url: &str) -> ureq::Agent {
    crate::use_ring_for_tls();
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .build();
    // A proxy cannot reach a mirror on this machine.
    let is_local = url
        .parse::<http::Uri>()
        .is_ok_and(|url| matches!(url.host(), Some("127.0.0.1" | "localhost")));
    ureq::Agent::config_builder()
        .proxy(ureq::Proxy::try_from_env().filter(|_| !is_local))
        .tls_config(tls)
        .timeout_connect(Some(Duration::from_secs(30)))
        .timeout_recv_response(Some(Duration::from_secs(120)))
        .timeout_recv_body(Some(Duration::from_secs(20 * 60)))
        .build()
        .new_agent()
}

/// One line that counts up on a terminal; a line for each quarter in a log.
struct Progress<'a> {
    package: &'a Package<'a>,
    on_terminal: bool,
    bytes: u64,
    shown_percent: u64,
}

impl<'a> Progress<'a> {
    fn of(package: &'a Package) -> Self {
        Self {
            package,
            on_terminal: io::stderr().is_terminal(),
            bytes: 0,
            shown_percent: 0,
        }
    }

    fn advance(&mut self, bytes: usize) {
        self.bytes += bytes as u64;
        let step = if self.on_terminal { 1 } else { 25 };
        let percent = self.bytes * 100 / self.package.bytes / step * step;
        if percent > self.shown_percent {
            self.shown_percent = percent;
            let end = if self.on_terminal && percent < 100 {
                '\r'
            } else {
                '\n'
            };
            let (file, megabytes) = (self.package.file, self.package.bytes / 1_000_000);
            eprint!("  {file:<42} {percent:>3}% of {megabytes} MB{end}");
        }
    }
}
