//! Certificates.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::Context as _;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

const YEAR: Duration = Duration::from_hours(365 * 24);

/// A certificate authority.
pub struct Authority {
    issuer: Issuer<'static, KeyPair>,
    pub certificate: String,
}

/// A certificate and its key, as PEM.
pub struct Identity {
    pub certificate: String,
    pub key: String,
}

/// An API server verifies a client's certificate on every request. P-384, the library's default,
/// would take a quarter of its time, and an RSA key takes a second to make.
pub fn new_key() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
}

impl Authority {
    pub fn generate(name: &str) -> anyhow::Result<Self> {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, name);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let key = new_key()?;
        let certificate = params.self_signed(&key)?.pem();
        Ok(Self {
            issuer: Issuer::new(params, key),
            certificate,
        })
    }

    pub fn from_pem(certificate: &str, key: &str) -> anyhow::Result<Self> {
        let key = KeyPair::from_pem(key).context("cannot read the CA's key")?;
        Ok(Self {
            issuer: Issuer::from_ca_cert_pem(certificate, key)
                .context("cannot read the CA's certificate")?,
            certificate: certificate.to_owned(),
        })
    }

    /// A server on loopback that is also known by `hosts`.
    pub fn server(&self, hosts: &[&str]) -> anyhow::Result<Identity> {
        self.issue(
            serving("server", hosts)?,
            ExtendedKeyUsagePurpose::ServerAuth,
        )
    }

    /// The same with kubeadm's name and lifetime, both of which KubeadmControlPlane reads.
    pub fn api_server(&self, hosts: &[&str]) -> anyhow::Result<Identity> {
        let mut params = serving("kube-apiserver", hosts)?;
        params.not_after = (SystemTime::now() + YEAR).into();
        self.issue(params, ExtendedKeyUsagePurpose::ServerAuth)
    }

    /// A Kubernetes client that may do anything.
    pub fn administrator(&self) -> anyhow::Result<Identity> {
        let mut params = CertificateParams::default();
        let subject = &mut params.distinguished_name;
        subject.push(DnType::CommonName, "kubernetes-admin");
        subject.push(DnType::OrganizationName, "system:masters");
        self.issue(params, ExtendedKeyUsagePurpose::ClientAuth)
    }

    fn issue(
        &self,
        mut params: CertificateParams,
        purpose: ExtendedKeyUsagePurpose,
    ) -> anyhow::Result<Identity> {
        params.extended_key_usages = vec![purpose];
        params.use_authority_key_identifier_extension = true;
        let key = new_key()?;
        Ok(Identity {
            certificate: params.signed_by(&key, &self.issuer)?.pem(),
            key: key.serialize_pem(),
        })
    }
}

fn serving(name: &str, hosts: &[&str]) -> Result<CertificateParams, rcgen::Error> {
    let names = ["127.0.0.1", "localhost"].iter().chain(hosts);
    let mut params = CertificateParams::new(names.map(|&name| name.into()).collect::<Vec<_>>())?;
    params.distinguished_name.push(DnType::CommonName, name);
    Ok(params)
}

impl Identity {
    pub fn server_config(&self) -> anyhow::Result<Arc<rustls::ServerConfig>> {
        let chain = vec![CertificateDer::from_pem_slice(self.certificate.as_bytes())?];
        let key = PrivateKeyDer::from_pem_slice(self.key.as_bytes())?;
        let crypto = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let config = rustls::ServerConfig::builder_with_provider(crypto)
            .with_safe_default_protocol_versions()?
            .with_no_client_auth();
        Ok(Arc::new(config.with_single_cert(chain, key)?))
    }
}
