//! Which of a provider's users the operator admits.

use crate::auth::oauth::error::SettingError;

/// Each is in lower case. With none, nobody is admitted.
#[derive(Clone, Default)]
pub(super) struct Allowlist {
    admits_anyone: bool,
    addresses: Vec<String>,
    domains: Vec<String>,
    pub(super) organizations: Vec<String>,
}

/// An address that the provider has verified.
pub(super) struct Address<'a> {
    pub(super) text: &'a str,
    /// Whether having it also shows that the user belongs to its domain now.
    pub(super) shows_domain: bool,
}

impl Allowlist {
    pub(super) fn add(&mut self, rule: &str, has_organizations: bool) -> Result<(), SettingError> {
        let rule = rule.trim().to_ascii_lowercase();
        let is_name = |name: &str| {
            !name.is_empty()
                && name
                    .bytes()
                    .all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte))
        };
        match (rule.rsplit_once('@'), rule.strip_prefix("org:")) {
            _ if rule == "anyone" => self.admits_anyone = true,
            (Some(("" | "*", domain)), _) if is_name(domain) => self.domains.push(domain.to_owned()),
            (Some((user, domain)), _) if is_name(domain) && !user.contains([' ', '*', '@', '<']) => {
                self.addresses.push(rule)
            }
            (_, Some(name)) if has_organizations && is_name(name) && !name.contains('.') => {
                self.organizations.push(name.to_owned())
            }
            _ => return Err(SettingError::AllowRule(rule)),
        }
        Ok(())
    }

    /// Only ASCII is folded, or the Kelvin sign would pass for a `k`.
    pub(super) fn admit<'a>(&self, addresses: impl IntoIterator<Item = Address<'a>>) -> bool {
        let is_admitted = |Address { text, shows_domain }: Address<'_>| {
            let text = text.to_ascii_lowercase();
            let domain = text.split_once('@').map(|(_, domain)| domain).filter(|_| shows_domain);
            self.addresses.contains(&text) || self.domains.iter().any(|listed| Some(&**listed) == domain)
        };
        self.admits_anyone || addresses.into_iter().any(is_admitted)
    }
}
