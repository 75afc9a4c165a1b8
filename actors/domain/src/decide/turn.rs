//! When a release must leave its course, and for which ending.

use crate::{
    Ending, Event, HandBackCause, Mode, Observation, OnDeletion, Plan, Promotion, Reach, Release,
    Revision, State, Style, Workload,
};

/// A release that has a claim on its workload, and that workload as it is now.
pub(super) struct Situation<'a> {
    plan: &'a Plan,
    release: &'a Release,
    mode: Mode,
    edited_by: Option<&'a String>,
    workload: Option<&'a Workload>,
}

impl<'a> Situation<'a> {
    pub(super) fn of(state: &'a State, seen: &'a Observation) -> Option<Situation<'a>> {
        let release = state.progress.release.as_ref();
        Some(Situation {
            plan: state.plan.as_deref()?,
            release: release.filter(|_| state.has_claim())?,
            mode: state.mode,
            edited_by: seen.edited_by.as_ref(),
            workload: seen.workload.as_ref(),
        })
    }

    /// The ending that a running release must now take.
    pub(super) fn turn(&self) -> Option<Event> {
        match (self.release.ending, self.release.promotion) {
            // The primary is given the revision that passed, whatever has arrived since.
            (Some(Ending::Promoted), Promotion::Started) if self.plan.style == Style::Primary => {
                self.departure()
            }
            (None | Some(Ending::Promoted), Promotion::NotStarted | Promotion::Started) => {
                self.departure().or_else(|| self.succession())
            }
            (Some(Ending::PromotionFailed), _) if self.plan.style == Style::Primary => (self
                .rollback())
            .or_else(|| self.farewell())
            .or_else(|| self.succession()),
            // These wait for the stable side, which may be why the user is leaving.
            (Some(ending), _) if ending.keeps_hold() => self.rollback().or_else(|| self.farewell()),
            (Some(Ending::RolledBack), _) if !self.must_finish_rollback() => self.farewell(),
            _ => None,
        }
    }

    /// Whether the workload is no longer to be held for this release.
    pub(super) fn departure(&self) -> Option<Event> {
        if !self.has_work() {
            return Some(self.hand_back(HandBackCause::NothingToRelease));
        }
        // First, so that a revert applied together with a deletion never shows the bad pods again.
        (self.rollback())
            .or_else(|| self.farewell())
            .or_else(|| self.escape())
    }

    /// It does if it can, where a hand-back would show the bad pods again or leave them stuck.
    fn must_finish_rollback(&self) -> bool {
        self.workload.is_some_and(|found| {
            let is_users_own = self.release.is_stable(&found.revision) && !self.release.reverted;
            let awaits_revert = self.release.requests.rollback && self.release.requests.undo;
            awaits_revert || (found.available && (found.new_pods_serve || !is_users_own))
        })
    }

    /// A release of what is stable already can only bring pods back to it, or label them.
    fn has_work(&self) -> bool {
        let release = self.release;
        let labels_pods = self.plan.style == Style::Partition
            && self.plan.routing.is_none()
            && release.rollout_id.is_some();
        release.stable.is_some()
            && (!release.is_stable(&release.revision) || release.kept.is_some() || labels_pods)
    }

    fn rollback(&self) -> Option<Event> {
        let (release, workload) = (self.release, self.workload?);
        let is_back =
            release.is_stable(&workload.revision) && release.revision != workload.revision;
        let by_batches = self.plan.rolls_back_in_batches
            && release.reach != Reach::default()
            && matches!(release.ending, None | Some(Ending::Superseded))
            && !self.mode.lets_go();
        (is_back && !by_batches).then(|| Event::RollbackStarted {
            by: workload.changed_by.clone(),
        })
    }

    fn succession(&self) -> Option<Event> {
        let newer = (self.workload).filter(|found| found.revision != self.release.revision)?;
        Some(Event::ReleaseSuperseded {
            revision: newer.revision.clone(),
            by: newer.changed_by.clone(),
        })
    }

    fn escape(&self) -> Option<Event> {
        let is_promoting = self.release.ending == Some(Ending::Promoted)
            && self.release.promotion != Promotion::NotStarted;
        let cause = match self.workload.filter(|_| !is_promoting)? {
            Workload { held: false, .. } => HandBackCause::HoldRemoved,
            Workload { bypassed: true, .. } => HandBackCause::HoldBypassed,
            _ => return None,
        };
        Some(self.hand_back(cause))
    }

    fn farewell(&self) -> Option<Event> {
        Some(match (self.mode, self.workload) {
            (_, None) => self.hand_back(HandBackCause::WorkloadGone),
            (Mode::Deleted, Some(workload)) => self.deletion(workload),
            (Mode::Disabled, _) => self.hand_back(HandBackCause::RolloutDisabled),
            (Mode::Active | Mode::Paused, _) => return None,
        })
    }

    fn deletion(&self, workload: &Workload) -> Event {
        let is_ungated = workload.held
            && !self.release.is_stable(&workload.revision)
            && self.plan.style != Style::Primary;
        match self.plan.policy.on_deletion {
            OnDeletion::RollBack if is_ungated && !self.release.requests.rollback => {
                Event::RollbackOrdered {}
            }
            OnDeletion::RollBack | OnDeletion::Hold if is_ungated => Event::ReleaseAbandoned {},
            _ => self.hand_back(HandBackCause::RolloutDeleted),
        }
    }

    fn hand_back(&self, cause: HandBackCause) -> Event {
        let revision = self.workload.map(|workload| workload.revision.clone());
        let has_passed = |found: &Revision| {
            let release = self.release;
            let is_promoted =
                release.ending == Some(Ending::Promoted) && release.revision == *found;
            is_promoted || release.is_stable(found)
        };
        let ships = self.plan.style != Style::Primary
            || self.plan.policy.on_deletion == OnDeletion::HandBack;
        let ungated = ships && revision.as_ref().is_some_and(|found| !has_passed(found));
        let is_disabled = cause == HandBackCause::RolloutDisabled;
        Event::HandBackStarted {
            cause,
            revision,
            ungated,
            by: self.edited_by.filter(|_| is_disabled).cloned(),
        }
    }
}
