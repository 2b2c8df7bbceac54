//! Names that every client accepts: 1 to 64 ASCII letters, digits, `_` and `-`.

use std::collections::HashSet;

use http::Method;
use sha2::{Digest, Sha256};

use crate::endpoint::route::{Argument, Location};

const MAX_LENGTH: usize = 64;

/// A tool's name leaves room for the prefix that hosts add, such as `mcp__api__`.
const MAX_TOOL_LENGTH: usize = 54;

/// How many bytes of a digest tell names apart. Each is written as two digits.
const DIGEST_BYTES: usize = 4;

/// The tool's name for an `operationId`, unless that has no character that a name can keep.
pub(super) fn from_id(id: &str) -> Option<String> {
    let name = words(id);
    if name.is_empty() { None } else { Some(tool_name(name)) }
}

/// The argument for a parameter such as `filter[status]` or `$top`.
pub(super) fn argument(parameter: &str) -> String {
    let name = words(parameter);
    if (1..=MAX_LENGTH).contains(&name.len()) {
        name
    } else {
        with_digest(&name, parameter, MAX_LENGTH)
    }
}

/// Replaces the names that the document gives with plain ones that all differ.
///
/// Where two would be the same, the body keeps it, then a placeholder, then a name that was plain already.
pub(super) fn assign(arguments: &mut [Argument]) {
    let mut seen = HashSet::new();
    let mut names = arguments.iter().map(|each| each.name.as_str());
    if names.all(|name| is_plain(name) && seen.insert(name)) {
        return;
    }
    let mut order: Vec<_> = arguments.iter_mut().collect();
    order.sort_by_cached_key(|each| {
        let rank = match each.location {
            Location::Body(_) => 0,
            Location::Path(..) => 1,
            _ => 2,
        };
        (rank, argument(&each.name) != each.name)
    });
    let mut wanted = HashSet::new();
    let contested: HashSet<_> = order
        .iter()
        .filter_map(|each| wanted.replace(argument(&each.name)))
        .collect();
    let mut given = HashSet::new();
    let mut unnamed = Vec::new();
    for each in order {
        let plain = argument(&each.name);
        // `After<` must not be `After` merely for coming before `After>`.
        let has_claim = plain == each.name || !contested.contains(&plain);
        if has_claim && given.insert(plain.clone()) {
            each.name = plain;
        } else {
            unnamed.push(each);
        }
    }
    for each in unnamed {
        let location = each.location.noun();
        let mut candidates = [spell_out(&each.name), format!("{}_{location}", each.name)]
            .map(|name| argument(&name))
            .into_iter();
        let name = candidates.find(|name| !given.contains(name)).unwrap_or_else(|| {
            let source = format!("{} {}", each.name, given.len());
            with_digest(&words(&each.name), &source, MAX_LENGTH)
        });
        given.insert(name.clone());
        each.name = name;
    }
}

/// A name with words for the signs that are all that tells it from another, as in `StartTime<`.
fn spell_out(name: &str) -> String {
    const SIGNS: [(&str, &str); 7] = [
        ("<=", " lte "),
        (">=", " gte "),
        ("!=", " ne "),
        ("<", " lt "),
        (">", " gt "),
        ("!", " not "),
        ("[]", " list "),
    ];
    SIGNS
        .iter()
        .fold(name.to_owned(), |name, (sign, word)| name.replace(sign, word))
}

/// The tool's name for a method and a path, such as `get_orders_by_id`.
pub(super) fn from_path(method: &Method, path: &str) -> String {
    let method = method.as_str().to_ascii_lowercase();
    let path = path.replace('{', " by ");
    tool_name(words(&format!("{method} {path}")))
}

fn is_allowed(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

fn is_plain(name: &str) -> bool {
    (1..=MAX_LENGTH).contains(&name.len()) && name.chars().all(is_allowed)
}

fn words(text: &str) -> String {
    let words = text.split(|c| !is_allowed(c));
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_")
}

fn tool_name(mut name: String) -> String {
    // Some models refuse a function whose name starts otherwise.
    if !name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') {
        name.insert(0, '_');
    }
    if name.len() > MAX_TOOL_LENGTH {
        tool_with_digest(&name, &name)
    } else {
        name
    }
}

pub(super) fn tool_with_digest(name: &str, source: &str) -> String {
    with_digest(name, source, MAX_TOOL_LENGTH)
}

/// As much of `name` as fits, and eight digits that tell `source` from others.
fn with_digest(name: &str, source: &str, max_length: usize) -> String {
    let digest = Sha256::digest(source);
    let digits: String = digest[..DIGEST_BYTES]
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect();
    let room = max_length - "_".len() - digits.len();
    format!("{name:.room$}_{digits}")
}
