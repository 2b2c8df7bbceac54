//! Tells a misspelt name of ours from a name that is someone else's.

use super::settings::KEYS;

/// How a source writes a key: `tool_deny` in a file is `MCP_TOOL_DENY` in the environment.
pub(super) type Spelling = fn(&str) -> String;

/// The key that `name` is a near miss of: a slip of the finger away, or its words in another form or order.
pub(super) fn suggestion(name: &str) -> Option<&'static str> {
    let misses = KEYS.iter().filter_map(|key| Some((distance(name, key)?, *key)));
    misses.min().map(|(_, key)| key)
}

/// How far `name` is from `key`, if it is near.
fn distance(name: &str, key: &str) -> Option<usize> {
    if stems(name) == stems(key) {
        return Some(0);
    }
    let [spelt, ours] = [name, key].map(|name| name.to_lowercase().replace(['_', '-'], ""));
    let as_written = strsim::osa_distance(&spelt, &ours);
    let in_singular = strsim::osa_distance(spelt.trim_end_matches('s'), ours.trim_end_matches('s'));
    let allowed = if ours.len() < 9 { 1 } else { 2 };
    Some(as_written.min(in_singular)).filter(|distance| *distance <= allowed)
}

/// Such that `DENIED_TOOLS`, `tool-denylist` and `tool_deny` are alike.
fn stems(name: &str) -> Vec<String> {
    let stem = |word: &str| {
        let word = word.to_lowercase().replace("ied", "y");
        ["s", "list", "ed"]
            .iter()
            .fold(word.as_str(), |word, end| word.strip_suffix(end).unwrap_or(word))
            .to_owned()
    };
    let mut stems: Vec<_> = name
        .split(['_', '-'])
        .map(stem)
        .filter(|stem| !stem.is_empty())
        .collect();
    stems.sort();
    stems
}
