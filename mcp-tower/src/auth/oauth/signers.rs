//! The names under which one authorization server issues tokens: its own, or one or more for each of its tenants.

use std::collections::HashMap;

use super::error::SettingError;
use super::issuer::Issuer;
use super::keys::KeyCache;
use super::url::Url;

/// Spelt as in Microsoft Entra's metadata.
const PLACEHOLDER: &str = "{tenantid}";

const GUID_LENGTH: usize = 36;

/// One value of `iss`, with the keys that are good for it alone.
#[derive(Clone)]
pub(super) struct Signer {
    pub(super) issuer: Issuer,
    pub(super) keys: KeyCache,
    pub(super) tenant: Option<String>,
}

#[derive(Clone)]
pub(super) struct Signers {
    /// The issuer that clients are sent to.
    pub(super) advertised: Issuer,
    by_name: HashMap<String, Signer>,
}

impl Signers {
    pub(super) fn new(advertised: Issuer) -> Self {
        let mut this = Self {
            advertised,
            by_name: HashMap::new(),
        };
        this.insert(this.advertised.url.clone(), None);
        this
    }

    pub(super) fn get(&self, name: &str) -> Option<&Signer> {
        self.by_name.get(name)
    }

    /// Changes how every issuer is reached. Keys that were fetched the old way are forgotten.
    pub(super) fn change(&mut self, change: impl Fn(&mut Issuer)) {
        change(&mut self.advertised);
        for signer in self.by_name.values_mut() {
            change(&mut signer.issuer);
            signer.keys = KeyCache::default();
        }
    }

    /// Adds each template for each tenant. From then on, every signer is a tenant's.
    pub(super) fn add_tenants(&mut self, templates: &[String], tenants: &[String]) -> Result<(), SettingError> {
        self.by_name.retain(|_, signer| signer.tenant.is_some());
        let tenants: Vec<_> = tenants.iter().map(|id| tenant_id(id)).collect::<Result<_, _>>()?;
        for template in templates {
            if !template.contains(PLACEHOLDER) {
                return Err(SettingError::NoTenantPlaceholder);
            }
            for tenant in &tenants {
                let url = Url::identifier("tenant's issuer", &template.replace(PLACEHOLDER, tenant))?;
                self.insert(url, Some(tenant.clone()));
            }
        }
        Ok(())
    }

    fn insert(&mut self, url: Url, tenant: Option<String>) {
        let signer = Signer {
            issuer: Issuer {
                url,
                ..self.advertised.clone()
            },
            keys: KeyCache::default(),
            tenant,
        };
        self.by_name.insert(signer.issuer.name().to_owned(), signer);
    }
}

/// An id as tokens spell it. People copy a GUID in either case, and tokens have it in lowercase.
fn tenant_id(text: &str) -> Result<String, SettingError> {
    let id = text.trim();
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_' | b'.');
    if id.is_empty() || !id.bytes().all(is_plain) {
        return Err(SettingError::TenantId(id.to_owned()));
    }
    let is_guid = id.len() == GUID_LENGTH && id.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
    Ok(if is_guid {
        id.to_ascii_lowercase()
    } else {
        id.to_owned()
    })
}
