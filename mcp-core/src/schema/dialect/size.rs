//! How large a pattern is once it is compiled.

use regex_syntax::hir::{Class, Hir, HirKind};

use super::strict::Strict;

/// What even the smallest compiled pattern takes, in states.
const OVERHEAD: usize = 200;

/// A range of characters takes a state for each byte of their UTF-8.
const STATES_PER_RANGE: usize = 4;

/// About how many states the automaton for `source` has. `None` if it is malformed or has a backreference.
pub(in crate::schema) fn count_states(source: &str) -> Option<usize> {
    Some(states(&parse(source)?).saturating_add(OVERHEAD))
}

pub(super) fn parse(source: &str) -> Option<Hir> {
    let mut text = Strict::of(source).text;
    // The parser knows no lookaround, which is about as large as a plain group.
    for opening in ["(?=", "(?!", "(?<=", "(?<!"] {
        text = text.replace(opening, "(?:");
    }
    let translated = jsonschema_regex::to_rust_regex(&text).ok()?;
    regex_syntax::parse(&translated).ok()
}

fn states(pattern: &Hir) -> usize {
    match pattern.kind() {
        HirKind::Empty | HirKind::Look(_) => 1,
        HirKind::Literal(literal) => literal.0.len(),
        HirKind::Class(Class::Unicode(class)) if !class.is_ascii() => class.ranges().len() * STATES_PER_RANGE,
        HirKind::Class(_) => STATES_PER_RANGE,
        HirKind::Repetition(repetition) => {
            let copies = repetition.max.unwrap_or(repetition.min).max(1);
            states(&repetition.sub).saturating_mul(copies as usize)
        }
        HirKind::Capture(capture) => states(&capture.sub),
        HirKind::Concat(parts) | HirKind::Alternation(parts) => parts.iter().map(states).fold(0, usize::saturating_add),
    }
}
