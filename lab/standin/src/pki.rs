//! A cluster's certificate authority, and its administrator's kubeconfig.

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose,
};
use serde_json::json;
use url::Url;

/// Of the curves, the one that an API server verifies fastest, as it must on every request.
const ALGORITHM: &rcgen::SignatureAlgorithm = &rcgen::PKCS_ECDSA_P256_SHA256;

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    pub fn generate() -> anyhow::Result<Self> {
        let mut params = CertificateParams::default();
        params
            .distinguished_name
            .push(DnType::CommonName, "kubernetes");
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![
            KeyUsagePurpose::KeyCertSign,
            KeyUsagePurpose::DigitalSignature,
        ];
        Ok(Self(CertifiedIssuer::self_signed(
            params,
            KeyPair::generate_for(ALGORITHM)?,
        )?))
    }

    pub fn certificate(&self) -> String {
        self.0.pem()
    }

    pub fn key(&self) -> String {
        self.0.key().serialize_pem()
    }

    pub fn kubeconfig(&self, cluster: &str, endpoint: &str, proxy: &Url) -> anyhow::Result<String> {
        let mut params = CertificateParams::default();
        params
            .distinguished_name
            .push(DnType::CommonName, "kubernetes-admin");
        params
            .distinguished_name
            .push(DnType::OrganizationName, "system:masters");
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        let key = KeyPair::generate_for(ALGORITHM)?;
        let certificate = params.signed_by(&key, &self.0)?;
        let user = format!("{cluster}-admin");
        let context = format!("{user}@{cluster}");
        crate::bootstrap::yaml(&json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": context,
            "contexts": [{"name": context, "context": {"cluster": cluster, "user": user}}],
            "clusters": [{"name": cluster, "cluster": {
                "server": format!("https://{endpoint}"),
                "proxy-url": proxy.as_str().trim_end_matches('/'),
                "certificate-authority-data": BASE64_STANDARD.encode(self.certificate()),
            }}],
            "users": [{"name": user, "user": {
                "client-certificate-data": BASE64_STANDARD.encode(certificate.pem()),
                "client-key-data": BASE64_STANDARD.encode(key.serialize_pem()),
            }}],
        }))
    }
}
