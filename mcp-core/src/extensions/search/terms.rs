//! Turns text into the terms that the index holds and a query looks up.

use std::collections::HashSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::sync::LazyLock;

use deunicode::deunicode;
use heck::ToSnakeCase;
use rust_stemmers::{Algorithm, Stemmer};
use unicode_script::{Script, UnicodeScript};
use unicode_segmentation::UnicodeSegmentation;

/// A longer word is taken as it is, since stemming takes time in the square of the length.
const MAX_STEMMED_BYTES: usize = 64;

static STOP_WORDS: LazyLock<HashSet<&str>> =
    LazyLock::new(|| stop_words::get(stop_words::LANGUAGE::English).iter().copied().collect());

/// Keeps equal spellings apart, such as the stop word `can` and the stem of `cans`.
#[derive(Hash, PartialEq)]
enum Kind {
    Word,
    StopWord,
    Characters,
    WholeName,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Term {
    pub(super) hash: u64,
    pub(super) is_stop_word: bool,
}

impl Term {
    fn new(kind: Kind, text: &str) -> Self {
        Self {
            is_stop_word: kind == Kind::StopWord,
            hash: BuildHasherDefault::<DefaultHasher>::new().hash_one((kind, text)),
        }
    }

    /// The same for `get_user`, `getUser` and `Get user`.
    pub(super) fn whole_name(text: &str) -> Self {
        let letters = text.replace(|c: char| !c.is_alphanumeric(), "").to_lowercase();
        Self::new(Kind::WholeName, if letters.is_empty() { text } else { &letters })
    }

    fn word(lowercase: &str, stemmer: &Stemmer) -> Self {
        if STOP_WORDS.contains(lowercase) {
            Self::new(Kind::StopWord, lowercase)
        } else if lowercase.len() > MAX_STEMMED_BYTES {
            Self::new(Kind::Word, lowercase)
        } else {
            Self::new(Kind::Word, &stemmer.stem(lowercase))
        }
    }
}

/// Each is spelled in ASCII first, so accents do not count, and nor does the choice between two forms of a script.
pub(super) fn terms(text: &str) -> Vec<Term> {
    let mut terms = Vec::new();
    let stemmer = Stemmer::create(Algorithm::English);
    for part in text.split(is_unspaced).filter(|part| !part.is_empty()) {
        for word in deunicode(part).unicode_words() {
            add_word(&mut terms, word, &stemmer);
        }
    }
    for run in text.split(|c| !is_unspaced(c)).filter(|run| !run.is_empty()) {
        add_characters(&mut terms, run);
    }
    terms
}

/// An identifier counts both by its parts and as one word, so `YouTube` meets `you_tube` and `youtube`.
fn add_word(terms: &mut Vec<Term>, word: &str, stemmer: &Stemmer) {
    if word.contains('\'') || word.bytes().all(|byte| byte.is_ascii_lowercase()) {
        return terms.push(Term::word(&word.to_ascii_lowercase(), stemmer));
    }
    let parts = word.to_snake_case();
    terms.extend(parts.split('_').map(|part| Term::word(part, stemmer)));
    if parts.contains('_') {
        terms.push(Term::word(&parts.replace('_', ""), stemmer));
    }
}

/// With no spaces to mark the words, each pair of neighbours is a term. So is each character that can be a word alone.
fn add_characters(terms: &mut Vec<Term>, run: &str) {
    let characters: Vec<_> = run.graphemes(true).collect();
    let can_be_word = |c: char| matches!(c.script(), Script::Han | Script::Hangul);
    let singles = characters
        .chunks(1)
        .filter(|single| characters.len() == 1 || single[0].starts_with(can_be_word));
    for group in characters.windows(2).chain(singles) {
        terms.push(Term::new(Kind::Characters, &deunicode(&group.concat())));
    }
}

/// Whether its script has no spaces between words or, as Korean, none before a particle.
fn is_unspaced(c: char) -> bool {
    use Script::{Han, Hangul, Hiragana, Katakana, Khmer, Lao, Myanmar, Thai, Tibetan};
    // The long vowel belongs to both kinds of kana, so Unicode gives it neither script.
    !c.is_ascii()
        && (c == 'ー'
            || matches!(
                c.script(),
                Han | Hangul | Hiragana | Katakana | Khmer | Lao | Myanmar | Thai | Tibetan
            ))
}
