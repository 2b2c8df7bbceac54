//! Ranks tools against a query with BM25, over their names, titles and descriptions.
//!
//! A query spans two indexes: that of the fixed tools, which every catalog shares, and the catalog's own.

use std::sync::Arc;

use super::terms::{Term, terms};
use crate::handler::item::ItemKind;
use crate::items::registry::{Entry, Registry};
use crate::support::util::cut;

/// How much of one tool's title and description is indexed.
const MAX_INDEXED_CHARS: usize = 8000;

/// BM25's usual constants: how soon repeating a word stops counting, and how much a long text is marked down.
const K1: f32 = 1.2;
const B: f32 = 0.75;

/// Only names have stop words, so one looks rarer than it is. This makes up for that.
const STOP_WORD_WEIGHT: f32 = 0.5;

/// In order of term.
struct Index(Box<[Posting]>);

/// How much a term weighs in the tool at a position.
struct Posting {
    term: u64,
    position: u32,
    weight: f32,
}

impl Index {
    fn of(tools: &[Arc<Entry>]) -> Self {
        let mut postings = Vec::new();
        let mut lengths = Vec::new();
        for (position, tool) in (0..).zip(tools) {
            let mut terms = terms_of(tool);
            terms.sort_unstable();
            lengths.push(terms.len() as f32);
            postings.extend(terms.chunk_by(Term::eq).map(|repeats| Posting {
                term: repeats[0].hash,
                position,
                weight: repeats.len() as f32,
            }));
        }
        let mean_length = lengths.iter().sum::<f32>() / lengths.len() as f32;
        for Posting { position, weight, .. } in &mut postings {
            let length = lengths[*position as usize] / mean_length;
            *weight = *weight * (K1 + 1.0) / (*weight + K1 * (1.0 - B + B * length));
        }
        postings.sort_unstable_by_key(|posting| posting.term);
        Self(postings.into())
    }

    fn postings(&self, term: Term) -> &[Posting] {
        let rest = &self.0[self.0.partition_point(|posting| posting.term < term.hash)..];
        &rest[..rest.partition_point(|posting| posting.term == term.hash)]
    }
}

/// A name keeps its stop words, which tell `turnOn` from `turnOff`, and its other words count twice.
fn terms_of(tool: &Entry) -> Vec<Term> {
    let listing = &tool.item.listing;
    let title = listing.title.as_deref().unwrap_or_default();
    let name = terms(&listing.name);
    let mut all = terms(&cut(&format!("{title} {}", listing.description), MAX_INDEXED_CHARS));
    all.extend(&name);
    all.retain(|term| !term.is_stop_word);
    all.extend(name);
    all.push(Term::whole_name(&listing.name));
    all
}

/// The tools that have a term of the query, best first, and the earlier of equals. The first search builds the
/// index, which can take seconds.
pub(super) fn search<'a>(registry: &'a Registry, query: &str) -> impl Iterator<Item = &'a Arc<Entry>> + use<'a> {
    let (fixed, added) = (
        &registry.fixed_shelf(ItemKind::Tool).entries,
        registry.added(ItemKind::Tool),
    );
    // Where each index's tools begin among the scores, and its postings.
    let look_up = |term| match &registry.fixed {
        Some(shared) => [(0, postings(shared, term)), (fixed.len(), postings(registry, term))],
        None => [(0, postings(registry, term)), (fixed.len(), &[][..])],
    };
    let mut scores = vec![0.0_f32; fixed.len() + added.len()];
    let mut terms = terms(query);
    terms.sort_unstable();
    terms.dedup();
    for term in terms {
        let found = look_up(term);
        let count = found.iter().map(|(_, postings)| postings.len()).sum::<usize>() as f32;
        let rarity = ((scores.len() as f32 - count + 0.5) / (count + 0.5)).ln_1p();
        let rarity = rarity * if term.is_stop_word { STOP_WORD_WEIGHT } else { 1.0 };
        for (start, postings) in found {
            for posting in postings {
                scores[start + posting.position as usize] += rarity * posting.weight;
            }
        }
    }
    // The tool that the query names comes first, and then any with that name in another style.
    let name = query.trim();
    for ((start, postings), tools) in look_up(Term::whole_name(name)).into_iter().zip([&fixed[..], added]) {
        for position in postings.iter().map(|posting| posting.position as usize) {
            let is_exact = tools[position].item.name() == name;
            scores[start + position] = if is_exact { f32::INFINITY } else { f32::MAX };
        }
    }
    let scored = scores.into_iter().zip(fixed.iter().chain(added));
    let mut matches: Vec<_> = scored.filter(|(score, _)| *score > 0.0).collect();
    matches.sort_by(|(a, _), (b, _)| b.total_cmp(a));
    matches.into_iter().map(|(_, tool)| tool)
}

fn postings(registry: &Registry, term: Term) -> &[Posting] {
    let index = registry
        .index
        .get_or_init(|| Box::new(Index::of(&registry.shelf(ItemKind::Tool).entries)));
    index.downcast_ref::<Index>().map_or(&[], |index| index.postings(term))
}
