//! What is to become of one rollout, by one reading of the cluster.

use jiff::Timestamp;
use tranche_cluster::departure::{self, Departure};
use tranche_cluster::flagger::target;
use tranche_cluster::workloads::Subject;
use tranche_cluster::{Kind, Object, Owner, View, apis, names, peers, status};
use tranche_domain::{Ending, OnDeletion, Peer, Release, Stage, TaskList, Weight};
use tranche_rollout::Survey;

use super::{Unreleased, handover};

pub(super) struct Wishes {
    pub(super) to: Option<Peer>,
    pub(super) unreleased: Unreleased,
    pub(super) is_installed: bool,
    pub(super) running: Vec<Peer>,
}

/// Each in words.
pub(super) enum Course {
    Leave {
        departure: Departure,
        /// It has no label yet.
        is_the_daemons: bool,
        what: String,
    },
    /// The peer has gone on with it, and has worked out what only it can.
    Complete {
        what: String,
    },
    Stay {
        why: String,
    },
    Refuse {
        why: String,
        advice: String,
    },
}

type Verdict = Result<(Departure, String), (String, String)>;

impl Wishes {
    /// None if it is gone.
    pub(super) fn judge(&self, view: &View, owner: &Owner) -> Option<Course> {
        let object = view.find(owner)?;
        let (left, peer) = (Departure::of(&object), peers::of_kind(owner.kind));
        if owner.kind == Kind::TrafficRouting {
            return Some(self.of_shared_routes(&object));
        }
        let survey = Survey::of(view, owner, Timestamp::now())?;
        if !peers::has_our_status(&object) && left == Some(Departure::To(peer)) && self.to.is_some()
        {
            return Some(handover::completion(view, &survey, self.is_installed));
        }
        if peers::has_peers_status(owner.kind, &object) {
            return Some(match self.to.is_some() || self.running.contains(&peer) {
                true => Course::Stay { why: format!("{peer} has it") },
                // Deleting the CRDs would take a primary that still serves.
                false => Course::Refuse {
                    why: format!("it is as {peer} has left it, and no {peer} runs"),
                    advice: "let Tranche take it over first (see `tranche preflight`), or leave it out with -l".into(),
                },
            });
        }
        let verdict = readable(&survey).and_then(|()| match self.to {
            Some(peer) => self.over(view, &survey, peer),
            None => self.back(&survey, left),
        });
        Some(match verdict {
            Ok((departure, what)) => Course::Leave {
                is_the_daemons: left.is_none(),
                departure,
                what,
            },
            Err((why, advice)) => Course::Refuse { why, advice },
        })
    }

    fn of_shared_routes(&self, shared: &Object) -> Course {
        let left = Departure::of(shared);
        let is_ours = !shared["status"]["tranche"].is_null();
        let (departure, what) = match self.to {
            Some(_) if !self.is_installed && left.is_some() && !is_ours => {
                let what = "it loses our label".into();
                return Course::Complete { what };
            }
            None if self.running.contains(&Peer::Kruise) && !is_ours => {
                let why = format!("{} has it", Peer::Kruise);
                return Course::Stay { why };
            }
            Some(peer) => (Departure::To(peer), "its routes stay as they are"),
            None => (
                Departure::Back(OnDeletion::Hold),
                "its routes are as their user wrote them",
            ),
        };
        Course::Leave {
            departure,
            is_the_daemons: left.is_none(),
            what: what.into(),
        }
    }

    fn back(&self, survey: &Survey, left: Option<Departure>) -> Verdict {
        let workload = (survey.plan.as_ref()).map_or("its workload".into(), |plan| {
            format!("{} {}", plan.workload.kind, plan.workload.name)
        });
        let back = |choice, what: String| Ok((Departure::Back(choice), what));
        let Some(seen) = survey.sighting.as_ref().map(|seen| &seen.workload) else {
            return back(OnDeletion::Hold, "it has no workload".into());
        };
        let (revision, release) = (&seen.revision, survey.state.progress.release.as_ref());
        let release = release.filter(|it| it.revision == *revision && survey.state.has_claim());
        let stable = release
            .and_then(|it| it.stable.as_ref())
            .or(seen.stable.as_ref());
        let is_stable = stable.is_none_or(|it| it.revision == *revision);
        let is_free = survey.is_a_canary() && !survey.state.progress.set_up;
        if release.is_some_and(|it| it.ending == Some(Ending::Promoted)) {
            return back(
                OnDeletion::HandBack,
                format!("{workload} gets revision {revision}, which has passed"),
            );
        }
        if !seen.held || is_stable || is_free {
            let chosen = match left {
                Some(Departure::Back(choice)) => choice,
                _ => OnDeletion::Hold,
            };
            return back(chosen, format!("{workload} serves by itself"));
        }
        match self.unreleased {
            Unreleased::Ship => back(
                OnDeletion::HandBack,
                format!("{workload} gets revision {revision}, ungated"),
            ),
            _ if release.is_some_and(Release::has_no_way_back) => Err((
                format!("revision {revision} of {workload} has failed in its promotion, and Flagger has kept no record of the stable template"),
                "apply that template or a fix, and let the daemon release it; or give --unreleased=ship".into(),
            )),
            Unreleased::Undo => back(
                OnDeletion::RollBack,
                format!("{workload} gets its stable template back"),
            ),
            Unreleased::Refuse => {
                let (fate, way) = fate(release);
                let advice = format!("{way}; or give --unreleased=undo, or --unreleased=ship");
                Err((format!("revision {revision} of {workload} {fate}"), advice))
            }
        }
    }

    fn over(&self, view: &View, survey: &Survey, peer: Peer) -> Verdict {
        let (state, over) = (&survey.state, |what: &str| {
            Ok((Departure::To(peer), what.to_owned()))
        });
        let refuse = |why: &str, advice: &str| Err((why.to_owned(), advice.to_owned()));
        let by_a_daemon = "let the daemon finish that";
        let release = state
            .progress
            .release
            .as_ref()
            .filter(|_| state.has_claim());
        let is_held = survey.sighting.as_ref().is_some_and(|it| it.workload.held);
        let Some(release) = release else {
            return match state.progress.stage {
                _ if departure::is_going(&survey.object)
                    && !state.has_let_go()
                    && survey
                        .object
                        .has_finalizer(apis::finalizer(survey.owner.kind)) =>
                {
                    refuse("it is being let go", "first finish that")
                }
                Stage::Idle if is_held && state.progress.set_up => {
                    over("it begins the release of its new template")
                }
                Stage::Idle
                    if survey.object["spec"]["suspend"] == true && state.progress.set_up =>
                {
                    over("when it is resumed, Flagger analyses the stable revision once")
                }
                Stage::Idle => over("it is at rest"),
                _ => refuse("it is being set up, or undone", by_a_daemon),
            };
        };
        let scene = survey.scene(view);
        let target = scene.as_ref().and_then(Subject::find);
        let checkpoint = status::checkpoint(&survey.object).ok().flatten();
        let began_with = checkpoint.iter().flat_map(|it| &it.policy);
        let mut policies = began_with.chain(state.plan.iter().map(|it| &it.policy));
        let has_gates = policies.any(|it| it.name.is_some() && it.analysis.is_some());
        match (release.ending, release.ended_at.is_some(), peer) {
            (Some(Ending::Aborted | Ending::Failed), true, Peer::Flagger)
                if state.is_suspended() =>
            {
                refuse(
                    "it has failed and is suspended, so Flagger would take the next template for the promoted one",
                    "resume it; its failed revision stays unreleased",
                )
            }
            (Some(Ending::Aborted | Ending::Failed), true, Peer::Flagger) => over(
                "its failed revision stays unreleased; Flagger says Initialized until you run this again",
            ),
            (Some(ending), true, _) if ending.rejects_revision() => Err((
                format!(
                    "revision {} {}, and {peer} cannot keep it back",
                    release.revision,
                    fate(Some(release)).0
                ),
                "run `tranche undo`, or first uninstall it with --unreleased=undo and without --to"
                    .into(),
            )),
            (Some(_), ..) => refuse("its release is ending", by_a_daemon),
            _ if release.requests.pause => refuse(
                &format!("its release is paused by a command, which {peer} does not know of"),
                "run `tranche resume`, after pausing it in its spec if it is to stay so",
            ),
            _ if has_gates && self.unreleased != Unreleased::Ship => refuse(
                &format!("{peer} would finish its release without the checks of its ReleasePolicy"),
                "let it finish, run `tranche undo`, or give --unreleased=ship",
            ),
            _ if matches!(
                state.progress.stage.list(),
                Some(TaskList::Rerouting { .. })
            ) =>
            {
                refuse("its release is changing routes", by_a_daemon)
            }
            (.., Peer::Kruise) => over(&format!(
                "its release goes on from step {}",
                release.step.max(1)
            )),
            _ if target.is_some_and(|it| target::is_held(&it.object)) => {
                refuse("a newer template waits for its release to end", by_a_daemon)
            }
            _ if release.step == 0 && state.progress.weight > Weight::NONE => {
                refuse("its traffic is returning to the primary", by_a_daemon)
            }
            _ if release.step == 0 => over("Flagger begins its release"),
            _ => over("Flagger analyses its release again from the first step, with the same pods"),
        }
    }
}

/// Without its plan and its checkpoint, nothing could tell what there is to undo.
fn readable(survey: &Survey) -> Result<(), (String, String)> {
    let state = &survey.state;
    let has_built = state.has_claim() || (survey.is_a_canary() && state.progress.set_up);
    match (&survey.plan, status::checkpoint(&survey.object)) {
        (_, Err(error)) => Err((
            format!("status.tranche.checkpoint is not readable ({error})"),
            format!(
                "let a daemon write it again, without the label {}",
                names::UNINSTALLED_LABEL
            ),
        )),
        (Err(why), _) if has_built => {
            Err((format!("its spec is not valid: {why}"), "mend that".into()))
        }
        _ => Ok(()),
    }
}

/// With what its user can do while the daemon runs.
fn fate(release: Option<&Release>) -> (String, &'static str) {
    let undo = "run `tranche undo`, or release a fix";
    match release.map(|it| (it.ending, it.step)) {
        Some((Some(Ending::Aborted), _)) => ("was aborted".into(), undo),
        Some((Some(ending), _)) if ending.rejects_revision() => ("has failed".into(), undo),
        Some((None, step @ 1..)) => (
            format!("has not passed step {step}"),
            "let the release finish, or run `tranche undo`",
        ),
        _ => ("has passed no step".into(), "let the daemon release it"),
    }
}
