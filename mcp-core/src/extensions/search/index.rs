//! Ranks tools against a query with BM25, over their names, titles and descriptions.
//!
//! A query spans two indexes: that of the fixed tools, which every catalog shares, and the catalog's own.

use std::collections::HashSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::{Arc, LazyLock};

use heck::ToTitleCase;
use rust_stemmers::{Algorithm, Stemmer};
use unicode_segmentation::UnicodeSegmentation;

use crate::handler::item::ItemKind;
use crate::items::registry::{Entry, Registry};
use crate::support::util::cut;

/// How much of one tool's text is indexed.
const MAX_INDEXED_CHARS: usize = 8000;

/// A longer word is taken as it is, since stemming takes time in the square of the length.
const MAX_STEMMED_BYTES: usize = 64;

/// BM25's usual constants: how soon repeating a word stops counting, and how much a long text is marked down.
const K1: f32 = 1.2;
const B: f32 = 0.75;

static STOP_WORDS: LazyLock<HashSet<&str>> =
    LazyLock::new(|| stop_words::get(stop_words::LANGUAGE::English).iter().copied().collect());

/// In order of stem.
struct Index(Box<[Posting]>);

/// How much a stem weighs in the tool at a position.
struct Posting {
    stem: u64,
    position: u32,
    weight: f32,
}

impl Index {
    fn of(tools: &[Arc<Entry>]) -> Self {
        let mut postings = Vec::new();
        let mut lengths = Vec::new();
        for (position, tool) in (0..).zip(tools) {
            let mut stems = stems(&text(tool));
            stems.sort_unstable();
            lengths.push(stems.len() as f32);
            postings.extend(stems.chunk_by(u64::eq).map(|repeats| Posting {
                stem: repeats[0],
                position,
                weight: repeats.len() as f32,
            }));
        }
        let mean_length = lengths.iter().sum::<f32>() / lengths.len() as f32;
        for Posting { position, weight, .. } in &mut postings {
            let length = lengths[*position as usize] / mean_length;
            *weight = *weight * (K1 + 1.0) / (*weight + K1 * (1.0 - B + B * length));
        }
        postings.sort_unstable_by_key(|posting| posting.stem);
        Self(postings.into())
    }

    fn postings(&self, stem: u64) -> &[Posting] {
        let rest = &self.0[self.0.partition_point(|posting| posting.stem < stem)..];
        &rest[..rest.partition_point(|posting| posting.stem == stem)]
    }
}

/// A name is split into words, whichever case it is written in.
fn text(tool: &Entry) -> String {
    let listing = &tool.item.listing;
    let title = listing.title.as_deref().unwrap_or_default();
    let text = format!("{} {title} {}", listing.name.to_title_case(), listing.description);
    cut(&text, MAX_INDEXED_CHARS).into_owned()
}

/// A hash of the English stem of each word that is not a stop word, spelled in ASCII.
fn stems(text: &str) -> Vec<u64> {
    let stemmer = Stemmer::create(Algorithm::English);
    let hash = |stem: &str| BuildHasherDefault::<DefaultHasher>::new().hash_one(stem);
    let text = deunicode::deunicode(text).to_lowercase();
    text.unicode_words()
        .filter(|word| !STOP_WORDS.contains(word))
        .map(|word| match word.len() {
            ..=MAX_STEMMED_BYTES => hash(&stemmer.stem(word)),
            _ => hash(word),
        })
        .collect()
}

/// The tools that have a word of the query, best first, and the earlier of equals. The first search builds the
/// index, which can take seconds.
pub(super) fn search<'a>(registry: &'a Registry, query: &str) -> impl Iterator<Item = &'a Arc<Entry>> + use<'a> {
    let (fixed, added) = (
        &registry.fixed_shelf(ItemKind::Tool).entries,
        registry.added(ItemKind::Tool),
    );
    let mut scores = vec![0.0_f32; fixed.len() + added.len()];
    let mut seen = HashSet::new();
    for stem in stems(query).into_iter().filter(|stem| seen.insert(*stem)) {
        let (in_fixed, in_added) = match &registry.fixed {
            Some(fixed) => (postings(fixed, stem), postings(registry, stem)),
            None => (postings(registry, stem), &[][..]),
        };
        let count = (in_fixed.len() + in_added.len()) as f32;
        let rarity = ((scores.len() as f32 - count + 0.5) / (count + 0.5)).ln_1p();
        for (start, postings) in [(0, in_fixed), (fixed.len(), in_added)] {
            for posting in postings {
                scores[start + posting.position as usize] += rarity * posting.weight;
            }
        }
    }
    let scored = scores.into_iter().zip(fixed.iter().chain(added));
    let mut matches: Vec<_> = scored.filter(|(score, _)| *score > 0.0).collect();
    matches.sort_by(|(a, _), (b, _)| b.total_cmp(a));
    matches.into_iter().map(|(_, tool)| tool)
}

fn postings(registry: &Registry, stem: u64) -> &[Posting] {
    let index = registry
        .index
        .get_or_init(|| Box::new(Index::of(&registry.shelf(ItemKind::Tool).entries)));
    index.downcast_ref::<Index>().map_or(&[], |index| index.postings(stem))
}
