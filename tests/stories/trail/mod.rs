//! The questions that the audit trail answers: in the terminal, over HTTP and in the browser.

mod api;
mod dashboard;
mod following;
mod questions;
mod shell;
mod waiting;

use anyhow::{Result, ensure};
use serde_json::Value;
use tranche_test_cluster::{Story, story};
use tranche_test_support::{App, Browser, World};

use crate::words;

/// Markup, a terminal's escape, and a formula.
const HOSTILE: &str = "=1+1;@A1 <img src=x onerror=\"document.title='ran'\"> \u{1b}[2J";

pub fn stories() -> Vec<Story<World>> {
    use crate::trail;

    let mut in_a_browser = story!(trail::dashboard::a_release_is_watched_steered_and_replayed);
    if Browser::programs().is_none() {
        eprintln!("warning: the dashboard is not tested: chromium or chromedriver is not on PATH");
        in_a_browser = in_a_browser.ignored();
    }
    vec![
        story!(trail::questions::a_failure_is_explained_even_after_its_rollout_is_deleted),
        story!(trail::questions::why_names_the_pod_and_its_command_works),
        story!(trail::questions::a_canarys_gate_is_explained_and_its_override_listed),
        story!(trail::questions::a_check_and_a_gate_that_are_redefined_to_pass_are_bypasses),
        story!(trail::waiting::each_ending_has_its_exit_code),
        story!(trail::api::pages_and_the_live_stream_are_as_the_document_says),
        story!(trail::api::each_user_reads_only_what_they_may_get),
        story!(trail::shell::it_completes_colours_and_runs_as_a_kubectl_plugin),
        story!(trail::dashboard::it_answers_only_its_own_pages_and_has_only_its_users_rights),
        story!(trail::waiting::the_last_success_is_never_taken_for_the_next).exclusive(),
        story!(trail::waiting::waiting_and_following_outlast_a_restart).exclusive(),
        in_a_browser.exclusive(),
        story!(trail::following::a_follower_goes_on_past_a_minute_unless_its_right_is_taken)
            .ignored(),
        story!(trail::following::a_follower_is_told_of_a_restored_log)
            .exclusive()
            .ignored(),
    ]
}

/// Each must be the start of a line, whatever its padding.
fn ensure_lines(printed: &str, starts: &[&str]) -> Result<()> {
    for start in starts {
        let is_there = printed.lines().any(|line| words(line).starts_with(start));
        ensure!(is_there, "no line starts with {start:?} in\n{printed}");
    }
    ensure!(!printed.contains('\u{1b}'), "an escape in {printed:?}");
    Ok(())
}

async fn data(app: &App, verb: &str, flags: &[&str]) -> Result<Value> {
    let printed = app
        .tranche(verb, &[flags, &["-o", "json"]].concat())
        .await?;
    Ok(serde_json::from_str(&printed.ok()?)?)
}

fn json_lines(printed: &str) -> Result<Vec<Value>> {
    Ok(printed.lines().map(str::parse).collect::<Result<_, _>>()?)
}
