//! Following one object by its name.

use std::fmt;

use futures::{Stream, StreamExt};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Resource};
use serde::de::DeserializeOwned;
use tracing::warn;

/// One object as it changes, with `None` whenever that may have been missed or it is gone.
pub fn versions<K>(api: Api<K>, name: &str) -> impl Stream<Item = Option<K>> + use<K>
where
    K: Resource + Clone + DeserializeOwned + fmt::Debug + Send + 'static,
{
    let only = watcher::Config::default().fields(&format!("metadata.name={name}"));
    let (events, name) = (
        watcher::watcher(api, only).default_backoff(),
        name.to_owned(),
    );
    events.map(move |event| match event {
        Ok(watcher::Event::Apply(object) | watcher::Event::InitApply(object)) => Some(object),
        Ok(_) => None,
        Err(error) => {
            warn!(name, %error, "cannot watch");
            None
        }
    })
}

pub fn changes<K>(api: Api<K>, name: &str) -> impl Stream<Item = ()> + use<K>
where
    K: Resource + Clone + DeserializeOwned + fmt::Debug + Send + 'static,
{
    versions(api, name).map(drop)
}
