//! An OAuth provider with the habits of real ones: a name that ends in a slash, keys with no `alg` and a padded,
//! signed modulus, and keys for encryption.

use std::sync::Arc;

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::{KeyPair, KeySize, PublicKeyComponents};
use aws_lc_rs::signature::{KeyPair as _, RSA_PKCS1_SHA256};
use base64::Engine;
use base64::engine::general_purpose::{URL_SAFE, URL_SAFE_NO_PAD};
use parking_lot::Mutex;

use super::{Era, Mock, Value, json, json_response};

pub struct Issuer {
    pub name: String,
    pub server: Mock,
    key: Arc<Mutex<(u32, KeyPair)>>,
}

impl Issuer {
    pub const AUDIENCE: &str = "6e74172b-be56-4843-9ff4-e66a39bb12e3";

    pub async fn start() -> Self {
        let server = Mock::start(Era::Lax, &[]).await;
        let (name, key) = (
            server.url.replace("mcp", "realm/"),
            Arc::new(Mutex::new((0, KeyPair::generate(KeySize::Rsa2048).unwrap()))),
        );
        let (issuer, current, issued) = (name.clone(), key.clone(), Mutex::new(0));
        server.intercept(move |seen| {
            let document = match &*seen.path {
                "/realm/.well-known/openid-configuration" => json!({"issuer": issuer, "jwks_uri": format!("{issuer}keys")}),
                "/realm/keys" => {
                    let (number, key) = &*current.lock();
                    let PublicKeyComponents::<Vec<u8>> { n, e } = key.public_key().into();
                    let jwk = |kid: String, purpose| json!({"kty": "RSA", "kid": kid, "use": purpose, "n": URL_SAFE.encode([&[0], &n[..]].concat()), "e": URL_SAFE_NO_PAD.encode(&e)});
                    json!({"keys": [{"kty": "AKP", "kid": "future"}, jwk("for-encryption".into(), "enc"), jwk(number.to_string(), "sig")]})
                }
                "/realm/token" => {
                    *issued.lock() += 1;
                    json!({"access_token": format!("issued-token-{}", issued.lock()), "expires_in": "3600"})
                }
                _ => return Some(json_response(404, "")),
            };
            Some(json_response(200, document))
        });
        Self { name, server, key }
    }

    pub fn table(&self) -> String {
        format!("\n[[auth.issuers]]\nissuer = '{}'\naudience = '{}'\n", self.name, Self::AUDIENCE)
    }

    pub fn rotate(&self) {
        let mut key = self.key.lock();
        *key = (key.0 + 1, KeyPair::generate(KeySize::Rsa2048).unwrap());
    }

    pub fn token(&self, claims: Value) -> String {
        self.token_with(json!({}), claims)
    }

    /// `header` and `claims` override the usual ones, and a null removes one.
    pub fn token_with(&self, header: Value, claims: Value) -> String {
        let (number, key) = &*self.key.lock();
        let encode = |mut usual: Value, changes: Value| {
            let members = usual.as_object_mut().unwrap();
            members.extend(changes.as_object().unwrap().clone());
            members.retain(|_, value| !value.is_null());
            URL_SAFE_NO_PAD.encode(usual.to_string())
        };
        let usual = json!({"iss": self.name, "aud": Self::AUDIENCE, "sub": "ada", "exp": jsonwebtoken::get_current_timestamp() + 600});
        let signed =
            format!("{}.{}", encode(json!({"alg": "RS256", "kid": number.to_string()}), header), encode(usual, claims));
        let mut signature = vec![0; key.public_modulus_len()];
        key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), signed.as_bytes(), &mut signature).unwrap();
        format!("{signed}.{}", URL_SAFE_NO_PAD.encode(signature))
    }

    pub fn requests(&self, path: &str) -> Vec<super::Seen> {
        self.server.state().seen.iter().filter(|seen| seen.path.ends_with(path)).cloned().collect()
    }
}
