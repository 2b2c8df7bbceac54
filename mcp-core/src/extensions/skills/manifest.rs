//! Makes a `SKILL.md` that hosts load from disk into one that they load from a server.
//!
//! From disk they overlook an unquoted value and an odd name. From a server they must parse the file, and refuse it if
//! it differs from its entry in the list or from its URI. So the file itself is repaired, and not only its entry.

use std::sync::LazyLock;

use bytes::Bytes;
use regex::Regex;
use serde_saphyr::Error as YamlError;

use super::front_matter::{FrontMatter, FrontMatterError, Violation, locate, parse};

const MAX_NAME: usize = 64;

/// The start of a line that has both a key and a value.
static FIELD: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"^( *)[\w-]+:[ \t]+([^\s#])").expect("it is valid"));

/// The field `name` at the top level, with any lines that continue it.
static NAME: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?mR)^name[ \t]*:.*(\r?\n[ \t].*)*").expect("it is valid"));

static ANCHOR: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"[:-]\s+&\w").expect("it is valid"));

pub(super) struct Manifest {
    /// The file as it is served.
    pub(super) bytes: Bytes,
    pub(super) name: String,
    /// The name that the author gave, if that is not a valid one.
    pub(super) replaced_name: Option<String>,
    pub(super) violations: Vec<Violation>,
}

impl Manifest {
    /// `folder` is the name of the folder that holds it, which stands in for a `name` that is not valid.
    pub(super) fn read(bytes: &[u8], folder: &str) -> Result<Self, FrontMatterError> {
        let mut text = str::from_utf8(bytes).or(Err(FrontMatterError::NotUtf8))?.to_owned();
        if !text.contains('\n') {
            text = text.replace('\r', "\n");
        }
        let front_matter = match FrontMatter::read(&text) {
            Err(FrontMatterError::NotYaml(_) | FrontMatterError::NoFields) => {
                // Text pasted from a web page has no-break spaces, which YAML does not take for spaces.
                edit_yaml(&mut text, |yaml| with_quotes(&yaml.replace('\u{a0}', " ")))?;
                FrontMatter::read(&text)?
            }
            read => read?,
        };
        let given = front_matter.name();
        let name = match given {
            Some(name) if folder.is_empty() || (!name.is_empty() && as_name(name) == name) => as_name(name),
            _ => as_name(folder),
        };
        if given != Some(&name) {
            edit_yaml(&mut text, |yaml| with_name(yaml, &name))?;
        }
        let repaired = FrontMatter::read(&text).ok();
        let Some(repaired) = repaired.filter(|repaired| !name.is_empty() && repaired.name() == Some(&name)) else {
            return Err(FrontMatterError::BadName);
        };
        Ok(Self {
            bytes: text.into(),
            replaced_name: given.filter(|given| *given != name).map(str::to_owned),
            violations: repaired.violations().collect(),
            name,
        })
    }
}

/// The nearest valid name, which may be empty. As in the specification's own validator, letters of any script count.
fn as_name(text: &str) -> String {
    let lowercase = text.to_lowercase();
    let words = lowercase.split(|c: char| !c.is_alphanumeric());
    let name = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
    let name: String = name.chars().take(MAX_NAME).collect();
    name.trim_end_matches('-').to_owned()
}

fn edit_yaml(text: &mut String, edit: impl FnOnce(&str) -> String) -> Result<(), FrontMatterError> {
    let range = locate(text)?;
    let edited = edit(&text[range.clone()]);
    text.replace_range(range, &edited);
    Ok(())
}

/// The name is in quotes, or YAML could read it as a number.
fn with_name(yaml: &str, name: &str) -> String {
    let line = format!("name: '{name}'");
    match NAME.find(yaml) {
        Some(old) => [&yaml[..old.start()], &line, &yaml[old.end()..]].concat(),
        None => yaml.replacen('\n', &format!("\n{line}\n"), 1),
    }
}

/// Quotes each value that is not YAML by itself, such as `Use when: asked` or `[a] [b]`. No line is added or removed.
fn with_quotes(yaml: &str) -> String {
    // An alias is not YAML by itself either, and its author does not mean it as text.
    if ANCHOR.is_match(yaml) {
        return yaml.to_owned();
    }
    let mut quoted = String::new();
    let mut lines = yaml.split_inclusive('\n').peekable();
    while let Some(line) = lines.next() {
        let Some(start) = FIELD.captures(line) else {
            quoted += line;
            continue;
        };
        let is_inside = |next: &&str| {
            let is_deeper = next.bytes().take_while(|byte| *byte == b' ').count() > start[1].len();
            is_deeper || next.trim().is_empty()
        };
        let mut field = line.to_owned();
        field.extend(std::iter::from_fn(|| lines.next_if(is_inside)));
        let is_malformed = |error: Box<_>| {
            matches!(
                *error,
                YamlError::ExternalMessage { .. } | YamlError::UnknownAnchor { .. }
            )
        };
        if !matches!(&start[2], "|" | ">") && parse(&field).is_err_and(is_malformed) {
            let (key, rest) = field.split_at(start[0].len() - start[2].len());
            let (value, ending) = rest.split_at(rest.trim_end().len());
            quoted += &format!("{key}'{}'{ending}", value.replace('\'', "''"));
        } else {
            quoted += &field;
        }
    }
    quoted
}
