//! The daemon's own certificates. They are made at each start and never leave its memory, so
//! there is no key to store, steal or rotate.

use anyhow::Result;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose,
};
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;

use crate::connect;

pub struct Identity {
    pub server: ServerConfig,
    /// The authority as a webhook's `caBundle`.
    pub ca_bundle: String,
    /// The same, as DER in base64.
    pub ca_der: String,
}

impl Identity {
    pub fn generate(host: &str) -> Result<Identity> {
        let mut authority = CertificateParams::default();
        (authority.distinguished_name).push(DnType::CommonName, "Tranche admission authority");
        authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        authority.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;

        let mut server = CertificateParams::new([host.to_owned()])?;
        server
            .distinguished_name
            .push(DnType::CommonName, "Tranche");
        server.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let key = KeyPair::generate()?;
        let chain = vec![server.signed_by(&key, &authority)?.der().clone()];
        let key = PrivatePkcs8KeyDer::from(key.serialize_der()).into();
        Ok(Identity {
            server: ServerConfig::builder_with_provider(connect::crypto().into())
                .with_safe_default_protocol_versions()?
                .with_no_client_auth()
                .with_single_cert(chain, key)?,
            ca_bundle: STANDARD.encode(authority.pem()),
            ca_der: STANDARD.encode(authority.der()),
        })
    }
}
