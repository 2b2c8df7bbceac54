//! How much work a pattern can be for each byte of a string.

use regex_syntax::hir::{Hir, HirKind, Look};

use super::size::parse;

/// The worst case of matching one pattern.
#[derive(Clone, Copy)]
pub(in crate::schema) struct Speed {
    /// How many of its characters can be candidates for one byte of the string.
    pub(in crate::schema) width: u64,
    /// Whether it has a `*` or `+` that can start at many offsets, from each of which backtracking reads on.
    pub(in crate::schema) rescans: bool,
}

impl Speed {
    pub(in crate::schema) fn of(source: &str) -> Self {
        let Some(pattern) = parse(source) else {
            // It has a backreference, so all that is known is its length.
            return Self {
                width: source.len() as u64,
                rescans: true,
            };
        };
        let part = Part::of(&pattern);
        part.speed(pattern.properties().look_set_prefix().contains(Look::Start))
    }
}

/// A part of a pattern.
#[derive(Clone, Copy)]
struct Part {
    /// How many characters it matches, if that is always the same.
    length: Option<u64>,
    from_one_offset: Speed,
    from_any_offset: Speed,
}

impl Part {
    fn of(pattern: &Hir) -> Self {
        match pattern.kind() {
            HirKind::Empty | HirKind::Look(_) => Self::characters(0),
            HirKind::Literal(literal) => Self::characters(String::from_utf8_lossy(&literal.0).chars().count() as u64),
            HirKind::Class(_) => Self::characters(1),
            HirKind::Capture(capture) => Self::of(&capture.sub),
            HirKind::Repetition(repetition) => Self::of(&repetition.sub).repeated(repetition.min, repetition.max),
            HirKind::Concat(parts) => parts.iter().map(Self::of).fold(Self::characters(0), Self::then),
            HirKind::Alternation(parts) => parts
                .iter()
                .map(Self::of)
                .reduce(Self::or)
                .unwrap_or(Self::characters(0)),
        }
    }

    fn characters(count: u64) -> Self {
        let speed = |width| Speed { width, rescans: false };
        Self {
            length: Some(count),
            from_one_offset: speed(1),
            from_any_offset: speed(count.max(1)),
        }
    }

    fn speed(self, has_one_offset: bool) -> Speed {
        if has_one_offset {
            self.from_one_offset
        } else {
            self.from_any_offset
        }
    }

    fn repeated(self, min: u32, max: Option<u32>) -> Self {
        let copies = u64::from(max.unwrap_or(min).max(1));
        let all = Speed {
            width: self.from_any_offset.width.saturating_mul(copies),
            ..self.from_any_offset
        };
        Self {
            length: self
                .length
                .filter(|_| max == Some(min))
                .map(|length| length.saturating_mul(min.into())),
            from_one_offset: match self.length {
                Some(1..) => self.from_one_offset,
                _ if max == Some(1) => self.from_one_offset,
                _ => all,
            },
            from_any_offset: Speed {
                rescans: all.rescans || max.is_none(),
                ..all
            },
        }
    }

    fn then(self, next: Self) -> Self {
        let mut from_one_offset = both(self.from_one_offset, next.speed(self.length.is_some()));
        if matches!(self.length, Some(1..)) {
            // The first is over before the second begins.
            from_one_offset.width = self.from_one_offset.width.max(next.from_one_offset.width);
        }
        Self {
            length: self
                .length
                .zip(next.length)
                .map(|(first, second)| first.saturating_add(second)),
            from_one_offset,
            from_any_offset: both(self.from_any_offset, next.from_any_offset),
        }
    }

    fn or(self, other: Self) -> Self {
        Self {
            length: self.length.filter(|_| self.length == other.length),
            from_one_offset: both(self.from_one_offset, other.from_one_offset),
            from_any_offset: both(self.from_any_offset, other.from_any_offset),
        }
    }
}

fn both(first: Speed, second: Speed) -> Speed {
    Speed {
        width: first.width.saturating_add(second.width),
        rescans: first.rescans || second.rescans,
    }
}
