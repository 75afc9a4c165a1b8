//! A revision's template and the checksums of its configs, kept in a ControllerRevision. The
//! primary is made from that, so it gets what passed, whatever the target has become since.

use serde::Deserialize;
use serde_json::{Value, json};
use tranche_cluster::flagger::{Pair, target};
use tranche_cluster::role::{Reaction, ensure};
use tranche_cluster::workloads::Subject;
use tranche_cluster::{Kind, Object, Write, json};
use tranche_domain::Revision;

use super::configs::{self, Checksums};
use super::inherited;

const LONGEST_STEM: usize = 200;

pub(super) struct Snapshot {
    pub(super) revision: Revision,
    pub(super) template: Value,
    pub(super) configs: Checksums,
}

impl Snapshot {
    /// None while its configs are being listed.
    pub(super) fn of_target(pair: &Pair, subject: &Subject) -> Option<Result<Snapshot, String>> {
        let template = target::template(&subject.object);
        let configs = configs::tracked(pair, &template)?;
        Some(configs.map(|configs| Snapshot::new(subject, template, configs)))
    }

    pub(super) fn new(workload: &Subject, template: Value, configs: Checksums) -> Snapshot {
        let parts = json!([workload.shape.revision(&template), configs]);
        Snapshot {
            revision: Revision(json::fingerprint(&parts)),
            template,
            configs,
        }
    }

    fn read(record: &Object) -> Option<Snapshot> {
        let data = &record["data"];
        Some(Snapshot {
            revision: Revision::deserialize(&data["revision"]).ok()?,
            template: data["template"].clone(),
            configs: Checksums::deserialize(&data["configs"]).ok()?,
        })
    }

    fn record(&self, pair: &Pair) -> Option<Object> {
        let mut all = records(pair).into_iter();
        all.find(|record| record["data"]["revision"] == self.revision.0)
    }

    /// Done when it and the copies of its configs exist.
    pub(super) fn keep(&self, pair: &Pair) -> Reaction<()> {
        if self.record(pair).is_none() {
            let owner = &pair.scene.owner.name;
            let stem = owner
                .get(..LONGEST_STEM)
                .unwrap_or(owner)
                .trim_end_matches('.');
            let name = format!("{stem}-tranche-{}", self.revision);
            let mut record = pair.new_object(Kind::ControllerRevision, &name, pair.target.as_ref());
            record["revision"] = json!(0);
            record["data"] = json!({"revision": self.revision, "template": self.template, "configs": self.configs});
            return Err(Write::create(Kind::ControllerRevision, record).into());
        }
        configs::keep_copies(pair, &self.configs)
    }

    /// A copy that somebody has deleted comes back, if its original has not changed.
    pub(super) fn repair(&self, pair: &Pair) -> Reaction<()> {
        ensure(configs::next_copy(pair, &self.configs))?;
        let record = self
            .record(pair)
            .map(|record| (Kind::ControllerRevision, record));
        let mut all = record
            .into_iter()
            .chain(configs::copies(pair, &self.configs));
        all.try_for_each(|(kind, found)| pair.keep_with_the_target(kind, &found))
    }

    /// The stable one has the highest number, so one write makes it that.
    pub(super) fn make_stable(&self, pair: &Pair) -> Reaction<()> {
        let is_stable =
            last_made_stable(pair).is_some_and(|stable| stable.revision == self.revision);
        let highest = records(pair).iter().map(number).max().unwrap_or(0);
        let record = self.record(pair).filter(|_| !is_stable);
        ensure(record.and_then(|record| {
            Write::edit(Kind::ControllerRevision, &record, "make stable", |edited| {
                edited["revision"] = json!(highest.saturating_add(1));
            })
        }))
    }
}

pub(super) fn records(pair: &Pair) -> Vec<Object> {
    pair.scene
        .children(Kind::ControllerRevision, &pair.scene.owner.uid)
}

fn number(record: &Object) -> u32 {
    json::count(&record["revision"])
}

pub(super) fn find(pair: &Pair, revision: &Revision) -> Option<Snapshot> {
    records(pair)
        .iter()
        .filter_map(Snapshot::read)
        .find(|found| found.revision == *revision)
}

pub(super) fn stable(pair: &Pair) -> Option<Snapshot> {
    match inherited::primary(pair) {
        Some(primary) => inherited::snapshot(pair, primary),
        None => last_made_stable(pair),
    }
}

fn last_made_stable(pair: &Pair) -> Option<Snapshot> {
    let once_stable = records(pair)
        .into_iter()
        .filter(|record| number(record) > 0);
    Snapshot::read(&once_stable.max_by_key(number)?)
}

/// Removes all others, each after the copies that only it needs.
pub(super) fn prune(pair: &Pair, kept: &[&Revision]) -> Reaction<()> {
    let needed: Vec<_> = kept
        .iter()
        .filter_map(|revision| find(pair, revision))
        .collect();
    for record in records(pair) {
        let Some(mut spent) =
            Snapshot::read(&record).filter(|found| !kept.contains(&&found.revision))
        else {
            continue;
        };
        spent.configs.retain(|key, sum| {
            needed
                .iter()
                .all(|other| other.configs.get(key) != Some(sum))
        });
        configs::remove_copies(pair, &spent.configs)?;
        return Err(Write::delete(Kind::ControllerRevision, &record)
            .routinely()
            .into());
    }
    Ok(())
}
