//! Faults that the stories ask for by an annotation on a rollout. A release build has none of this.

use std::time::Duration;

use tracing::warn;

use crate::{Cache, Owner};

pub fn panic_if_asked(cache: &Cache, owner: &Owner, actor: &str) {
    if cfg!(debug_assertions) && is_asked(cache, owner, &format!("panic in {actor}")) {
        panic!("the {actor} actor met a tripwire");
    }
}

/// Stops every actor for good, so that a story can kill the daemon at exactly this point.
pub fn freeze_if_asked(cache: &Cache, owner: &Owner) {
    if cfg!(debug_assertions) && is_asked(cache, owner, "freeze after each append") {
        warn!("frozen by a tripwire");
        loop {
            std::thread::park();
        }
    }
}

/// Plays a disk that does not answer, while every actor runs on.
pub async fn stall_while_asked(cache: &Cache, owner: &Owner) {
    while cfg!(debug_assertions) && is_asked(cache, owner, "stall each append") {
        warn!(namespace = owner.namespace, "stalled by a tripwire");
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

/// Not through a view, which would wake its reader more often than in a release build.
fn is_asked(cache: &Cache, owner: &Owner, wire: &str) -> bool {
    let found = cache.get(owner.kind, &owner.namespace, &owner.name);
    found.is_some_and(|found| found.annotation("test.tranche.dev/tripwire") == Some(wire))
}
