//! `tranche run`: wires the log, the watches, admission and the actors together.

mod args;
mod audit;
mod backup;
mod digests;
mod election;
mod health;
mod lease;
mod local;
mod metrics;
mod other_controllers;
mod own_admission;
mod peers;
mod server;
mod split;
mod storage;
mod upkeep;

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::Arc;

use actix::Actor;
use actix_web::web::ServiceConfig;
use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use kube::{Api, Client};
use tokio::process::Command;
use tokio::sync::mpsc::unbounded_channel;
use tracing::info;
use tranche_analysis::Instruments;
use tranche_cluster::{Cache, Kind, Settings, Writer, names, watch_kinds};
use tranche_rollout::{Announcer, Meters, Registry, Services};
use tranche_store::Log;

use self::args::AdmissionMode;
pub use self::args::RunArgs;
pub use self::audit::{JSON_LINES, UNKNOWN_NAME};
pub use self::backup::ROUTE as BACKUP_ROUTE;
use self::digests::Digests;
use self::election::Election;
use self::health::Health;
use self::lease::Seat;
use self::own_admission::OwnAdmission;
use self::server::Shared;
use self::storage::Storage;
use crate::admission::{self, Place};
use crate::cli::Global;
use crate::ticket::Signer;
use crate::tls::{Certificate, Shown};
use crate::{connect, https, stop, telemetry};

/// A standby keeps these, of which there are many. It lists the rest once it leads: a checkpoint or
/// a workload from before the last leader's writes would undo them.
const KEPT_WARM: [Kind; 3] = [Kind::Pod, Kind::ReplicaSet, Kind::EndpointSlice];

struct Daemon {
    args: RunArgs,
    client: Client,
    place: Place,
    cache: Cache,
    own_admission: Option<OwnAdmission>,
    election: Election,
    health: Health,
}

pub async fn run(global: &Global, args: RunArgs) -> Result<()> {
    telemetry::start(&args.telemetry)?;
    if global.namespace.is_some() {
        bail!("the daemon serves every namespace; leave out --namespace, or use --watch-namespace");
    }
    let daemon = Daemon::start(global, args).await?;
    // Listening starts here, so that a signal cannot cut the probe off from its clean-up.
    let stop = stop::signal()?;
    if let Some(own) = &daemon.own_admission {
        own.check_the_cluster().await?;
    }
    let ended = tokio::select! {
        biased;
        () = stop => Ok(()),
        deposed = daemon.election.lost() => deposed,
        error = daemon.serve() => error,
    };
    daemon.election.resign().await;
    ended
}

impl Daemon {
    /// Opens its port, and changes nothing.
    async fn start(global: &Global, args: RunArgs) -> Result<Daemon> {
        let config = connect::config(global).await?;
        let client = connect::patient_client_of(config.clone())?;
        let controller = connect::who_am_i(&client).await?;
        let (listener, place) = listen(&args, &controller)?;
        let namespace = match &place {
            Place::Service { namespace, .. } => namespace,
            Place::Local(_) => names::USUAL_NAMESPACE,
        };
        let cache = Cache::lean(args.settings(namespace)?);
        let certificate = Certificate::generate(&place.host(), None)?;
        let own = || {
            let fleet = cache.settings().fleet.clone();
            OwnAdmission::new(&client, &args, (&place, &certificate), controller, fleet)
        };
        let own_admission = (args.admission == AdmissionMode::Own)
            .then(own)
            .transpose()?;
        let admission = own_admission.as_ref().map(|own| own.admission.clone());
        let signer = admission
            .as_ref()
            .map_or_else(Signer::default, |own| own.signer.clone());
        if admission.is_none() {
            let secrets = Api::namespaced(client.clone(), namespace);
            let name = args.installation.admission_name();
            actix::spawn(admission::follow_keys(secrets, name, signer.clone()));
        }
        let election = Election::prepare(config, Seat::of(&args, namespace));
        let health = Health::new(election.fence.clone());
        let shared = Arc::new(Shared {
            client: client.clone(),
            signer,
            admission,
            health: health.clone(),
            trail: Default::default(),
        });
        let shown = Arc::new(Shown::default());
        shown.set(&certificate)?;
        let routes = move |config: &mut ServiceConfig| server::routes(config, shared.clone());
        actix::spawn(https::server(listener, shown, routes)?);
        Ok(Daemon {
            args,
            client,
            place,
            cache,
            own_admission,
            election,
            health,
        })
    }

    /// Returns only if the daemon cannot go on. Being stopped at any point is as safe as a crash.
    async fn serve(&self) -> Result<()> {
        let Daemon {
            args,
            client,
            cache,
            health,
            ..
        } = self;
        let mut meters = Meters::default();
        if let Some(address) = args.telemetry.metrics_listen {
            meters = Meters::new()?;
            metrics::start(address, meters.clone(), cache.clone(), health.clone())?;
        }
        let storage = Storage::prepare(args, health).await?;
        let is_early = |kind: &Kind| self.own_admission.is_none() && KEPT_WARM.contains(kind);
        let (early, late): (Vec<_>, Vec<_>) = Kind::ALL.into_iter().partition(is_early);
        watch_kinds(client, cache, &early).await;
        let instance = &args.installation.instance;
        if self.own_admission.is_none() {
            admission::webhooks::await_registered(client, instance).await;
        }
        if args.election.leader_elect && self.own_admission.is_none() {
            health.set_standing_by();
        }
        storage.stand_by(self.election.stand()).await?;
        if let (Place::Service { namespace, .. }, true) = (&self.place, args.election.leader_elect)
        {
            let leases = Api::namespaced(client.clone(), namespace);
            split::await_agreement(&leases, instance, args.election.split.as_ref()).await;
        }

        let log = storage.take(&self.election.fence).await?;
        let accepted = args.log.accept_rewritten_log.as_deref();
        let digests = Digests::of(client, &self.place, args.name(), &log, &self.election.fence);
        actix::spawn(digests.check(accepted).await?.follow());
        if let Some(own) = &self.own_admission {
            own.prepare_the_crds().await?;
        }
        watch_kinds(client, cache, &late).await;
        if let Some(own) = &self.own_admission {
            own.open(cache).await?;
        }
        peers::follow(client, cache, health).await;
        health.set_leading(log.clone());
        self.drive(log, meters).await
    }

    async fn drive(&self, log: Log, meters: Meters) -> Result<()> {
        let Daemon {
            args,
            client,
            cache,
            election: Election { fence, .. },
            ..
        } = self;
        tranche_rollout::warm_up(&log, cache).await;
        let (fatal, mut failures) = unbounded_channel();
        let own_urls = own_urls(args, cache.settings());
        let services = Services {
            client: client.clone(),
            cache: cache.clone(),
            writer: Writer::new(client.clone(), cache.clone()).behind(fence.clone()),
            instruments: Instruments {
                cache: cache.clone(),
                outbound: (args.outbound).outbound(client.clone(), fence.clone(), &own_urls),
                metrics_server: args.metrics_server.clone(),
            },
            announcer: Announcer::start_behind(client.clone(), fence.clone()),
            fence: fence.clone(),
            defaults: args.feature_gates.clone(),
            meters,
            script_runner,
            log: log.clone(),
            records_states: args.log.retention(Timestamp::now()).is_some(),
            fatal,
        };
        let _registry = Registry::new(services).start();
        upkeep::start(
            log.clone(),
            self.health.clone(),
            cache.clone(),
            args.log.clone(),
        )?;
        info!(at = self.place.to_string(), "ready");
        let failure = tokio::select! {
            told = failures.recv() => told.context("the actors have stopped")?,
            noticed = log.failure() => noticed,
            away = storage::too_long_away(&log, args) => return Err(away),
        };
        Err(failure).context("cannot record events any more, so nothing more may be done")
    }
}

fn own_urls<'a>(args: &'a RunArgs, settings: &'a Settings) -> Vec<&'a str> {
    let chat = settings.notifier.iter().map(|notifier| &notifier.provider);
    let chat = chat.flat_map(|provider| provider.address.iter().chain(&provider.proxy));
    let all = chat
        .chain(&settings.event_webhook)
        .chain([&args.metrics_server]);
    all.map(String::as_str).collect()
}

pub fn script_runner() -> Command {
    // On Linux this is the running binary even after an upgrade has replaced its file.
    let mut command = Command::new(match std::env::current_exe() {
        Ok(path) if !cfg!(target_os = "linux") => path,
        _ => "/proc/self/exe".into(),
    });
    command.arg("run-script");
    command
}

fn listen(args: &RunArgs, controller: &str) -> Result<(TcpListener, Place)> {
    let namespace = admission::namespace_of(controller);
    // From a laptop, this would take admission away from the daemon in the cluster.
    if !args.local && namespace.is_none() {
        bail!("{controller} is not a service account; outside the cluster, run with --local");
    }
    let default = if args.local {
        Ipv4Addr::LOCALHOST
    } else {
        Ipv4Addr::UNSPECIFIED
    };
    let address = (args.listen).unwrap_or(SocketAddr::from((default, https::PORT)));
    if args.local && address.ip().is_unspecified() {
        bail!("with --local, --listen must be an address that the API server can call");
    }
    let listener = https::listen(address)?;
    let place = match namespace.filter(|_| !args.local) {
        Some(namespace) => Place::Service {
            namespace: namespace.to_owned(),
            name: args.service.as_deref().unwrap_or(args.name()).to_owned(),
        },
        None => Place::Local(listener.local_addr()?),
    };
    Ok((listener, place))
}
