//! The cluster's certificates, tokens and kubeconfigs. All are new for each run.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use anyhow::{Result, anyhow};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, Issuer, KeyPair};
use serde_json::{Value, json};

use super::supervisor::Supervisor;
use crate::addresses::{API_SERVER, HOST};
use crate::audit::HARNESS_USER;

pub(super) const ADMIN_GROUP: &str = "system:masters";

/// The stem of each kubeconfig, its user, and that user's group.
const USERS: [(&str, &str, &str); 4] = [
    ("admin", "admin", ADMIN_GROUP),
    ("harness", HARNESS_USER, ADMIN_GROUP),
    ("traefik", "traefik", ADMIN_GROUP),
    (
        "controller-manager",
        "system:kube-controller-manager",
        "control-plane",
    ),
];

/// Writes every file, and returns the admin's token.
pub(super) fn issue(supervisor: &Supervisor) -> Result<String> {
    write_certificates(supervisor)?;
    let (mut table, mut tokens) = (String::new(), Vec::new());
    for (stem, user, group) in USERS {
        let token = random_token()?;
        writeln!(table, "{token},{user},{user},{group}")?;
        let config = kubeconfig(supervisor.sandbox.state_dir(), &json!({"token": token}));
        supervisor.write(&format!("{stem}.kubeconfig"), config)?;
        tokens.push(token);
    }
    supervisor.write("tokens.csv", table)?;
    Ok(tokens.swap_remove(0))
}

pub(super) fn kubeconfig(state_dir: &Path, user: &Value) -> Value {
    let cluster = json!({"server": API_SERVER, "certificate-authority": state_dir.join("ca.crt")});
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "local",
        "contexts": [{"name": "local", "context": {"cluster": "local", "user": "local"}}],
        "clusters": [{"name": "local", "cluster": cluster}],
        "users": [{"name": "local", "user": user}],
    })
}

/// The files of a client certificate for this user, as a kubeconfig names them.
pub(super) fn certify(state_dir: &Path, user: &str) -> Result<Value> {
    let authority_key = KeyPair::from_pem(&fs::read_to_string(state_dir.join("ca.key"))?)?;
    let (mut params, key) = (CertificateParams::default(), KeyPair::generate()?);
    params.distinguished_name.push(DnType::CommonName, user);
    let certificate = params.signed_by(&key, &Issuer::new(authority(), authority_key))?;
    let [certificate_file, key_file] =
        ["crt", "key"].map(|end| state_dir.join(format!("user-{user}.{end}")));
    fs::write(&certificate_file, certificate.pem())?;
    fs::write(&key_file, key.serialize_pem())?;
    Ok(json!({"client-certificate": certificate_file, "client-key": key_file}))
}

fn authority() -> CertificateParams {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority
        .distinguished_name
        .push(DnType::CommonName, "test cluster");
    authority
}

fn write_certificates(supervisor: &Supervisor) -> Result<()> {
    let key = KeyPair::generate()?;
    supervisor.write("ca.key", key.serialize_pem())?;
    let authority = CertifiedIssuer::self_signed(authority(), key)?;
    supervisor.write("ca.crt", authority.pem())?;

    let key = KeyPair::generate()?;
    let server = CertificateParams::new([HOST.to_string()])?.signed_by(&key, &authority)?;
    supervisor.write("server.crt", server.pem())?;
    supervisor.write("server.key", key.serialize_pem())?;

    let signer = KeyPair::generate()?;
    supervisor.write("service-accounts.key", signer.serialize_pem())?;
    supervisor.write("service-accounts.pub", signer.public_key_pem())
}

fn random_token() -> Result<String> {
    let random = ring::rand::generate(&ring::rand::SystemRandom::new());
    let bytes = random.map_err(|_| anyhow!("the system gives no random numbers"))?;
    Ok(format!("{:032x}", u128::from_le_bytes(bytes.expose())))
}
