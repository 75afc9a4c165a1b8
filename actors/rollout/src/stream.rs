//! Where an object's events are in the log.

use tranche_cluster::{Kind, Owner};
use tranche_journal::{Decided, Journal};
use tranche_store::Append;

/// The label by which the log finds the streams of a name.
pub fn subject(kind: Kind, namespace: &str, name: &str) -> String {
    format!("{}/{namespace}/{name}", kind.to_string().to_lowercase())
}

/// The caller folds the events once they are durable, so that it holds one state while it waits.
pub(crate) fn draft(journal: &Journal, owner: &Owner, decided: Decided) -> Append {
    let subject = subject(owner.kind, &owner.namespace, &owner.name);
    journal.draft(&owner.uid, subject, decided).0
}

/// The stream of a listener's receipts.
pub(crate) fn of_receipts(owner: &Owner, listener_key: &str) -> String {
    format!("{}.{listener_key}", owner.uid)
}

/// The UID of the object that a stream belongs to.
pub(crate) fn owner_uid(stream: &str) -> &str {
    stream.split_once('.').map_or(stream, |(uid, _)| uid)
}
