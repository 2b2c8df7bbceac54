//! Ready-made [`Guard`]s, for a whole server, for one tool, or by name in `MCP_GUARDS`.
//!
//! They are heuristics. They stop careless and well-known attacks, a determined author gets past them, and now and
//! then they block honest text. Each takes time in proportion to the text.
//!
//! ```
//! use mcp_tower::{Server, Tool, guards};
//!
//! let server = Server::builder("shop", "1.0").guard(guards::invisible()).guard(guards::length(2000));
//! let report = Tool::new("report", "Run a query.").guard(guards::sql()).output_guard(guards::injection());
//! ```

mod injection;
mod invisible;
mod mixed_script;
mod named;
mod patterns;
mod sql;

use mcp_core::Guard;

pub(crate) use named::{Named, UnknownGuardError};

/// Blocks control characters, and characters that draw nothing or reorder text, which hide words from a person.
///
/// They pass where writing needs them: joiners and selectors in emoji, the flags of England, Scotland and Wales,
/// joiners in Arabic and Indic scripts, zero-width spaces in Thai and its neighbours, variants of Han characters, and
/// direction marks and closed isolates in a string with right-to-left letters. Overrides never pass.
pub fn invisible() -> impl Guard {
    Named::Invisible
}

/// Blocks a word in which letters of one alphabet pose as another's, such as `paypal` with a Cyrillic `a`.
///
/// Words in different scripts may stand side by side, Latin may run into Chinese, Japanese or Korean, and symbols such
/// as `μm` pass. A word written wholly in look-alikes also passes.
pub fn mixed_script() -> impl Guard {
    Named::MixedScript
}

/// Blocks well-known English phrases that tell a model to drop its instructions, reveal them or take another role,
/// and the markers of chat templates. It sees through case, accents, look-alike letters and invisible characters.
pub fn injection() -> impl Guard {
    Named::Injection
}

/// Blocks text shaped like a `DROP`, `TRUNCATE`, `DELETE`, `UPDATE` or `ALTER … DROP` statement, with or without a
/// `WHERE`. It is no substitute for bound parameters and a database role that cannot write.
pub fn sql() -> impl Guard {
    Named::Sql
}

/// Blocks any one string of more than `max` characters. Its priority is 100, so that it spares the other guards.
pub fn length(max: usize) -> impl Guard {
    Named::Length(max)
}
