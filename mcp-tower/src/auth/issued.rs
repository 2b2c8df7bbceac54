//! What an issuer said of a caller, and how the subjects of several issuers are kept apart.

use std::collections::BTreeSet;

use mcp_core::Caller;

/// What stands between an issuer and a subject. An issuer's URL has no fragment, so it never has this itself.
const SEPARATOR: char = '#';

/// The extra that keeps a token's own words, whatever the application makes of its caller.
#[derive(Clone)]
#[cfg_attr(not(feature = "oauth"), allow(dead_code))]
pub(super) struct Issued {
    pub(super) issuer: String,
    pub(super) subject: String,
    pub(super) scopes: Vec<String>,
}

/// The issuers of a service.
#[derive(Clone, Default)]
pub(super) struct Issuers {
    /// Those that clients are told of.
    pub(super) advertised: BTreeSet<String>,
    /// The one whose subjects stay as they are, if the application has named it.
    pub(super) unqualified: Option<String>,
}

impl Issuers {
    /// Names the caller of a token so that no caller of another issuer has its subject.
    pub(super) fn keep_apart(&self, caller: Caller) -> Caller {
        // Any other caller has been named by the application itself.
        let is_as_issued = |issued: &&Issued| caller.subject() == Some(&issued.subject);
        match caller.extra().filter(is_as_issued) {
            Some(Issued { issuer, subject, .. }) if self.must_qualify(issuer, subject) => {
                let qualified = format!("{issuer}{SEPARATOR}{subject}");
                caller.with_subject(qualified)
            }
            _ => caller,
        }
    }

    fn must_qualify(&self, issuer: &str, subject: &str) -> bool {
        let has_others = self.advertised.iter().any(|other| other != issuer);
        // Some issuers let users choose their subjects.
        let looks_qualified = || {
            let front = subject.split_once(SEPARATOR);
            front.is_some_and(|(front, _)| self.advertised.contains(front))
        };
        match &self.unqualified {
            Some(unqualified) => unqualified != issuer || (has_others && looks_qualified()),
            None => has_others,
        }
    }
}
