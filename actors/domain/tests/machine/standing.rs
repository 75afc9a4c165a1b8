//! The one word for a rollout, and the one for its workload's template.

use tranche_domain::{CheckRole, Fate, Mode, ProblemKind, Standing, Verb, Verdict};

use crate::checks::{checking, gated, with};
use crate::plans::canary;
use crate::spec::Spec;

fn words(spec: &Spec) -> (Standing, Fate) {
    let workload = spec.seen.workload.as_ref().unwrap();
    (spec.state.standing(), spec.state.fate(workload))
}

fn finished(spec: Spec) -> Spec {
    spec.when_all_done().when_seconds_pass(3).when_all_done()
}

#[test]
fn a_template_is_released_only_once_its_release_has_ended() {
    let mut at_rest = Spec::at_rest(canary());
    assert_eq!(words(&at_rest), (Standing::Idle, Fate::Released));
    // As when the log's disk is full.
    at_rest.seen.workload.as_mut().unwrap().held = true;
    assert_eq!(words(&at_rest).1, Fate::Pending);

    let paused = Spec::releasing(canary());
    assert_eq!(
        words(&paused),
        (Standing::AwaitingApproval, Fate::Releasing)
    );
    let promoting = paused.when_told(Verb::Promote);
    assert_eq!(words(&promoting), (Standing::Progressing, Fate::Releasing));
    assert_eq!(
        words(&finished(promoting)),
        (Standing::Released, Fate::Released)
    );
}

#[test]
fn a_rejection_counts_at_once_and_until_something_is_done_about_it() {
    let aborted = || Spec::releasing(canary()).when_told(Verb::Abort);
    assert_eq!(words(&aborted()), (Standing::Failed, Fate::Rejected));
    assert_eq!(
        words(&finished(aborted())),
        (Standing::Failed, Fate::Rejected)
    );
    assert_eq!(words(&aborted().when_told(Verb::Retry)).1, Fate::Releasing);
    assert_eq!(words(&aborted().when_template("v3")).1, Fate::Releasing);

    let put_back = finished(finished(aborted()).when_template("v1"));
    assert_eq!(words(&put_back), (Standing::Idle, Fate::Released));
    let undone = finished(aborted()).when_told(Verb::Undo).when_all_done();
    let undone = undone.when_seen(|seen| {
        let workload = seen.workload.as_mut().unwrap();
        workload.revision = workload.stable.clone().unwrap().revision;
    });
    assert_eq!(words(&finished(undone)), (Standing::Idle, Fate::Reverted));
}

#[test]
fn what_holds_a_release_up_has_its_word() {
    let problem = Some(ProblemKind::RouteMissing.because("it is gone"));
    let releasing = || Spec::releasing(canary());
    let at_the_gate = Spec::at_rest(gated(CheckRole::ConfirmRollout)).when_template("v2");
    for (spec, standing) in [
        (
            releasing().when_seen(|seen| seen.problem = problem),
            Standing::Blocked,
        ),
        (releasing().when_told(Verb::Pause), Standing::Paused),
        (
            checking(with(|_| {})).when_measured(Verdict::NoData),
            Standing::Doubtful,
        ),
        (
            at_the_gate.when_done().when_measured(Verdict::Fail),
            Standing::AwaitingApproval,
        ),
    ] {
        assert_eq!(words(&spec), (standing, Fate::Releasing));
    }
    let disabled = releasing().when_seen(|seen| seen.mode = Mode::Disabled);
    assert_eq!(words(&disabled).1, Fate::Unmanaged);
}
