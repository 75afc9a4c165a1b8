//! Headless Chromium, driven through WebDriver.

use std::env;
use std::ops::Deref;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use fantoccini::key::Key;
use fantoccini::{Client, ClientBuilder, Locator};
use hyper_util::client::legacy::connect::HttpConnector;
use serde_json::{Value, json};
use tokio::process::Command;
use tranche_test_cluster::{Cluster, eventually};

use crate::Running;

const FLAGS: [&str; 8] = [
    "--headless",
    "--window-size=1440,1100",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
];

pub struct Browser {
    client: Client,
    _driver: Running,
}

impl Deref for Browser {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

fn on_path(names: &[&str]) -> Option<PathBuf> {
    let directories = Vec::from_iter(env::split_paths(&env::var_os("PATH")?));
    let mut candidates =
        (names.iter()).flat_map(|name| directories.iter().map(move |d| d.join(name)));
    candidates.find(|path| path.is_file())
}

impl Browser {
    pub const HOME: Key = Key::Home;
    pub const RIGHT: Key = Key::Right;
    pub const ENTER: Key = Key::Enter;

    /// The browser and its driver.
    pub fn programs() -> Option<(PathBuf, PathBuf)> {
        on_path(&["chromium", "chromium-browser", "google-chrome"]).zip(on_path(&["chromedriver"]))
    }

    pub async fn start(cluster: &Cluster) -> Result<Browser> {
        let (browser, driver) = Browser::programs().context("install chromium and chromedriver")?;
        let mut driver = Command::new(driver);
        // Its profile then goes with the sandbox.
        driver.env("TMPDIR", cluster.sandbox().state_dir());
        let mut driver = Running::start(driver.arg("--port=0"))?;
        let started = driver.until("started successfully on port").await?;
        let port: String = started.matches(char::is_numeric).collect();
        // It refuses to run as root with its own sandbox.
        let as_root = rustix::process::geteuid()
            .is_root()
            .then_some("--no-sandbox");
        let arguments = Vec::from_iter(FLAGS.into_iter().chain(as_root));
        let options = json!({"binary": browser, "args": arguments});
        let capabilities = [("goog:chromeOptions".to_owned(), options)];
        let client = ClientBuilder::new(HttpConnector::new())
            .capabilities(capabilities.into_iter().collect())
            .connect(&format!("http://127.0.0.1:{port}"))
            .await?;
        Ok(Browser {
            client,
            _driver: driver,
        })
    }

    /// The text of each element that matches.
    pub async fn texts(&self, selector: &str) -> Result<Vec<String>> {
        let script = "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)";
        let found: Value = self.execute(script, vec![json!(selector)]).await?;
        Ok(serde_json::from_value(found)?)
    }

    pub async fn until(&self, selector: &str, part: &str) -> Result<()> {
        eventually(&format!("{part:?} in {selector}"), async || {
            let texts = self.texts(selector).await?;
            ensure!(texts.iter().any(|text| text.contains(part)), "{texts:?}");
            Ok(())
        })
        .await
    }

    pub async fn click(&self, selector: &str) -> Result<()> {
        eventually(&format!("a click on {selector}"), async || {
            Ok(self.find(Locator::Css(selector)).await?.click().await?)
        })
        .await
    }

    pub async fn press(&self, selector: &str, keys: &str) -> Result<()> {
        eventually(&format!("keys for {selector}"), async || {
            Ok(self
                .find(Locator::Css(selector))
                .await?
                .send_keys(keys)
                .await?)
        })
        .await
    }

    /// Chromium would outlive its driver.
    pub async fn quit(self) -> Result<()> {
        Ok(self.client.close().await?)
    }
}
