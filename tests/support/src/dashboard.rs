//! A `tranche dashboard` process.

use std::net::SocketAddr;

use anyhow::{Context, Result};

use crate::{Cli, Running};

pub struct Dashboard {
    pub address: SocketAddr,
    pub token: String,
    _process: Running,
}

impl Dashboard {
    pub async fn start(cli: &Cli, flags: &[&str]) -> Result<Dashboard> {
        let mut process = cli.start(&[&["dashboard", "--listen=127.0.0.1:0"], flags].concat())?;
        let line = process.until("Open http://").await?;
        let parts = (line.trim_start_matches("Open http://")).split_once("/#token=");
        let (address, token) = parts.context("no token")?;
        Ok(Dashboard {
            address: address.parse()?,
            token: token.to_owned(),
            _process: process,
        })
    }

    pub fn url(&self) -> String {
        format!("http://{}/#token={}", self.address, self.token)
    }
}
