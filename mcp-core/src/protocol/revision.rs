//! The revisions of the protocol, and what each has.

use std::fmt;

use super::Op;

/// A revision of the protocol. One server speaks all of them, chosen per request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Revision {
    /// 2024-11-05.
    V2024_11_05,
    /// 2025-03-26, which is assumed when a request names none.
    V2025_03_26,
    /// 2025-06-18.
    V2025_06_18,
    /// 2025-11-25, the last with an `initialize` handshake.
    V2025_11_25,
    /// 2026-07-28, the first that is stateless.
    V2026_07_28,
}

impl Revision {
    /// Newest first, which is how clients are told.
    pub(crate) const ALL: [Self; 5] = [
        Self::V2026_07_28,
        Self::V2025_11_25,
        Self::V2025_06_18,
        Self::V2025_03_26,
        Self::V2024_11_05,
    ];
    pub(crate) const ASSUMED: Self = Self::V2025_03_26;

    /// The revision's name on the wire, such as `2026-07-28`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::V2024_11_05 => "2024-11-05",
            Self::V2025_03_26 => "2025-03-26",
            Self::V2025_06_18 => "2025-06-18",
            Self::V2025_11_25 => "2025-11-25",
            Self::V2026_07_28 => "2026-07-28",
        }
    }

    pub(crate) fn parse(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|revision| revision.as_str() == name)
    }

    /// The answer to an `initialize` that asks for `name`.
    pub(crate) fn negotiate(name: Option<&str>) -> Self {
        name.and_then(Self::parse)
            .filter(|revision| !revision.is_modern())
            .unwrap_or(Self::V2025_11_25)
    }

    pub(crate) fn is_modern(self) -> bool {
        self >= Self::V2026_07_28
    }

    pub(crate) fn has_method(self, op: Op) -> bool {
        match op {
            Op::Initialize | Op::Ping | Op::SetLevel | Op::Subscribe | Op::Unsubscribe => !self.is_modern(),
            Op::Discover | Op::Listen | Op::StreamEvents => self.is_modern(),
            _ => true,
        }
    }

    pub(crate) fn has_audio(self) -> bool {
        self >= Self::V2025_03_26
    }

    pub(crate) fn has_resource_links(self) -> bool {
        self >= Self::V2025_06_18
    }

    pub(crate) fn has_forms(self) -> bool {
        self >= Self::V2025_06_18
    }

    /// Whether a question can be a URL to visit. Titled and multiple choices in forms came in the same revision.
    pub(crate) fn has_url_questions(self) -> bool {
        self >= Self::V2025_11_25
    }
}

impl fmt::Display for Revision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}
