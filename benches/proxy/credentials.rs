//! Throwaway keys: the certificate that both proxies serve, and an issuer's token.

use std::fs;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::{KeyPair, KeySize, PublicKeyComponents};
use aws_lc_rs::signature::{KeyPair as _, RSA_PKCS1_SHA256};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::json;

use crate::Result;

pub const ISSUER: &str = "https://issuer.example";
pub const AUDIENCE: &str = "portico";
/// The caller is in the groups `g0` up to this, exclusive.
pub const GROUPS: usize = 10;

/// Writes `cert.pem` and `key.pem` (ECDSA P-256) and returns both, which a client can show as well.
pub fn certificate(folder: &Path) -> Result<String> {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
    fs::write(folder.join("cert.pem"), made.cert.pem())?;
    fs::write(folder.join("key.pem"), made.signing_key.serialize_pem())?;
    Ok(made.cert.pem() + &made.signing_key.serialize_pem())
}

/// Writes `jwks.json` and returns an RS256 token that it verifies.
pub fn token(folder: &Path) -> Result<String> {
    let key = KeyPair::generate(KeySize::Rsa2048)?;
    let PublicKeyComponents::<Vec<u8>> { n, e } = key.public_key().into();
    let jwk = json!({ "kty": "RSA", "use": "sig", "alg": "RS256", "kid": "bench", "n": encode(n), "e": encode(e) });
    fs::write(folder.join("jwks.json"), json!({ "keys": [jwk] }).to_string())?;

    let now = SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs();
    let groups: Vec<_> = (0..GROUPS).map(|group| format!("g{group}")).collect();
    let header = json!({ "alg": "RS256", "typ": "JWT", "kid": "bench" });
    let claims = json!({ "iss": ISSUER, "aud": AUDIENCE, "sub": "agent", "groups": groups, "iat": now, "exp": now + 30 * 86_400 });
    let message = format!("{}.{}", encode(header.to_string()), encode(claims.to_string()));
    let mut signature = vec![0; key.public_modulus_len()];
    key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), message.as_bytes(), &mut signature)?;
    Ok(format!("{message}.{}", encode(signature)))
}

fn encode(bytes: impl AsRef<[u8]>) -> String {
    URL_SAFE_NO_PAD.encode(bytes)
}
