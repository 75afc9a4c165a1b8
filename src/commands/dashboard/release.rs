//! One rollout's page: its status from the cluster, its story from the log, and its commands.

use std::time::Duration;

use actix_web::HttpResponse;
use actix_web::http::StatusCode;
use actix_web::web::{Data, Json, Path, Query};
use anyhow::{Result, anyhow};
use futures::{StreamExt, stream};
use kube::Client;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tranche_cluster::command::{CommandVerb, ReleaseCommandSpec};
use tranche_cluster::{Kind, Object};

use super::{Line, Site, in_bursts, refusal};
use crate::cli::{self, Name};
use crate::commands::follower::{self, News};
use crate::commands::objects::{api, changes, status_code};
use crate::commands::summary::{self, StepSummary, Summary};
use crate::commands::ticket::Daemons;
use crate::commands::{source, steer};
use crate::connect;
use crate::output::explain;
use crate::trail::why::{self, Asked, Why};
use crate::trail::{Dossier, Filter, Frame, Outline, Scope};

const PATIENCE_WITH_A_COMMAND: Duration = Duration::from_secs(30);

type Place = Path<(String, String, String)>;

#[derive(Deserialize)]
pub struct Choice {
    release: Option<u32>,
}

#[derive(Serialize)]
pub struct View {
    summary: Option<Summary>,
    target: Option<Target>,
    trouble: Option<String>,
    why: Option<Why>,
    releases: Vec<Outline>,
    release: Option<Outline>,
    steps: Vec<StepSummary>,
    frames: Vec<Frame>,
}

/// What was on the screen, so that a command reaches nothing newer.
#[derive(Serialize, Deserialize)]
struct Target {
    uid: String,
    revision: Option<String>,
    step: Option<u16>,
    gate: Option<String>,
    release: Option<u32>,
}

#[derive(Deserialize)]
pub struct Order {
    verb: CommandVerb,
    reason: Option<String>,
    #[serde(flatten)]
    target: Target,
}

/// With a client whose namespace is the rollout's.
fn locate(site: &Site, place: Place) -> Result<(Client, Kind, String)> {
    let (namespace, kind, name) = place.into_inner();
    let mut config = site.config.clone();
    config.default_namespace = cli::object_name(&namespace).map_err(|why| anyhow!(why))?;
    let name: Name = (format!("{kind}/{name}").parse()).map_err(|why: String| anyhow!(why))?;
    let kind = name.kind.unwrap_or(Kind::Rollout);
    Ok((connect::client_of(config)?, kind, name.name))
}

pub async fn command(site: Data<Site>, place: Place, Json(order): Json<Order>) -> HttpResponse {
    let sent = async {
        let (client, kind, name) = locate(&site, place)?;
        let Target {
            uid,
            revision,
            step,
            gate,
            ..
        } = order.target;
        let approves = matches!(order.verb, CommandVerb::Approve);
        let spec = ReleaseCommandSpec {
            target: steer::target(kind, &name, &uid),
            verb: order.verb,
            revision,
            step: step.filter(|_| approves),
            gate: gate.filter(|_| approves),
            reason: order.reason.filter(|reason| !reason.is_empty()),
            user: None,
        };
        let sent = steer::send(&site.global, &client, spec, PATIENCE_WITH_A_COMMAND).await?;
        anyhow::Ok(steer::effect(&sent.spec))
    };
    match sent.await {
        Ok(message) => HttpResponse::Ok().json(json!({ "message": message })),
        // Never 401, which the page takes to be about its token.
        Err(error) if status_code(&error) == Some(403) => {
            refusal(StatusCode::FORBIDDEN, &explain(&error))
        }
        Err(error) => refusal(StatusCode::CONFLICT, &explain(&error)),
    }
}

pub async fn watch(site: Data<Site>, place: Place, choice: Query<Choice>) -> HttpResponse {
    let (client, kind, name) = match locate(&site, place) {
        Ok(found) => found,
        Err(error) => return refusal(StatusCode::BAD_REQUEST, &explain(&error)),
    };
    let namespace = client.default_namespace();
    let mut page = Page {
        kind,
        name: name.clone(),
        flags: site.global.flags(namespace),
        chosen: choice.release,
        dossier: Dossier::about(choice.release),
        object: None,
        of_object: Heard::Nothing,
        of_log: Heard::Nothing,
    };
    let scope = Scope::object(kind, namespace, &name);
    let of_object = changes(api(&client, kind), name).map(Change::Object);
    let of_log = follower::follow(Daemons::of(client, &site.global), scope, Filter::default())
        .map(Change::Log);
    let bursts = in_bursts(stream::select(of_object, of_log));
    site.respond(bursts.filter_map(move |burst| std::future::ready(page.hear(burst))))
}

enum Change {
    Object(Result<Option<Object>>),
    Log(News),
}

#[derive(Clone, PartialEq)]
enum Heard {
    /// Or not yet all that there is.
    Nothing,
    All,
    Trouble(String),
}

struct Page {
    kind: Kind,
    name: String,
    flags: String,
    chosen: Option<u32>,
    dossier: Dossier,
    object: Option<Object>,
    of_object: Heard,
    of_log: Heard,
}

impl Page {
    fn hear(&mut self, burst: Vec<Change>) -> Option<Line> {
        let (before, mut is_news) = ([self.of_object.clone(), self.of_log.clone()], false);
        for change in burst {
            match change {
                Change::Object(Ok(object)) => {
                    is_news |= self.object != object;
                    (self.object, self.of_object) = (object, Heard::All);
                }
                Change::Object(Err(error)) => self.of_object = Heard::Trouble(explain(&error)),
                Change::Log(News::Page(page)) => {
                    is_news |= !page.items.is_empty();
                    (page.items.iter()).for_each(|envelope| drop(self.dossier.take(envelope)));
                    let read = if page.more {
                        Heard::Nothing
                    } else {
                        Heard::All
                    };
                    self.of_log = page.damage.map_or(read, Heard::Trouble);
                }
                Change::Log(News::Replaced) => {
                    (self.dossier, self.of_log) = (Dossier::about(self.chosen), Heard::Nothing);
                }
                Change::Log(News::Trouble(error)) if source::is_unknown_name(&error) => {
                    self.of_log = Heard::All;
                }
                Change::Log(News::Trouble(error)) => {
                    let cause = format!("its history cannot be read: {}", explain(&error));
                    self.of_log = Heard::Trouble(cause);
                }
            }
        }
        let after = [self.of_object.clone(), self.of_log.clone()];
        let is_due = (is_news || after != before) && !after.contains(&Heard::Nothing);
        is_due.then(|| Line::View(Box::new(self.view())))
    }

    fn view(&self) -> View {
        let (dossier, object) = (&self.dossier, self.object.as_ref());
        let summary = object.map(|object| Summary::of(self.kind, object));
        let asked = Asked {
            kind: self.kind,
            name: &self.name,
            flags: &self.flags,
            live: (summary.as_ref()).map(|live| (live.standing, live.message.as_str())),
        };
        let release = dossier.state.progress.release.as_ref();
        let target = (object.and(dossier.stream())).map(|uid| Target {
            uid: uid.to_owned(),
            revision: release.map(|release| release.revision.to_string()),
            step: release.and_then(|release| release.step.try_into().ok()),
            gate: dossier.state.gate().map(|gate| gate.name.clone()),
            release: release.map(|release| release.number),
        });
        let is_known = dossier.state.seq > 0;
        let trouble = [&self.of_object, &self.of_log].map(|heard| match heard {
            Heard::Trouble(cause) => Some(cause.clone()),
            _ => None,
        });
        let steps = dossier.plan.as_deref().map(summary::steps);
        View {
            why: is_known.then(|| why::explain(dossier, &asked)),
            target,
            trouble: trouble.into_iter().flatten().next(),
            releases: dossier.releases.iter().cloned().collect(),
            release: dossier.release.clone(),
            steps: (steps.or_else(|| Some(summary.as_ref()?.steps.clone()))).unwrap_or_default(),
            frames: dossier.frames.clone(),
            summary,
        }
    }
}
