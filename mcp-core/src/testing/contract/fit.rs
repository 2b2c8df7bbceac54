//! Whether every value that one schema allows is allowed by another.
//!
//! A client sends what the old input schema allowed, and the new one must take it. The server sends what the new output
//! schema allows, and the old one must take it. So there is one comparison, of a sender's schema with a receiver's.
//!
//! It errs only towards reporting, with one assumption: where a schema lists an object's fields and says nothing of
//! others, the sender sends no others.

use std::collections::{BTreeSet, HashSet, VecDeque};
use std::fmt::Display;
use std::{mem, ptr};

use serde_json::Value;

use super::cases::{Budget, COMBINING, Case, Document, ENTANGLED, Kind, OPAQUE, constrains, field, required};
use super::limits::{self, LimitChange};
use super::numbers::identity;
use super::report::Findings;
use super::same::Sameness;
use crate::schema::Object;
use crate::schema::walk::{self, list};
use crate::support::util::cut;

/// How many unions may be tried one inside another.
const MAX_TRIALS: usize = 32;

/// How much of a name or a value a finding repeats.
const MAX_QUOTED: usize = 80;

static ANYTHING: Value = Value::Bool(true);

/// Which way the values travel.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Flow {
    Input,
    Output,
}

impl Flow {
    /// Turns (old, new) into (sender, receiver), and back.
    fn orient<T>(self, first: T, second: T) -> (T, T) {
        match self {
            Self::Input => (first, second),
            Self::Output => (second, first),
        }
    }
}

pub(super) fn compare(item: &str, flow: Flow, old: &Value, new: &Value) -> Findings {
    if old == new {
        return Findings::default();
    }
    let budget = &Budget::new();
    let (sender, receiver) = flow.orient(old, new);
    let mut fit = Fit {
        item,
        flow,
        sender: Document { root: sender, budget },
        receiver: Document { root: receiver, budget },
        path: String::new(),
        pending: VecDeque::new(),
        trials: 0,
        assumed: HashSet::new(),
        history: Vec::new(),
        findings: Findings::default(),
    };
    if old.get("$schema") != new.get("$schema") {
        fit.cannot_judge(changed("$schema", old.get("$schema"), new.get("$schema")));
    } else if has_inner_id(old) || has_inner_id(new) {
        fit.cannot_judge("changed in a schema that has an `$id` inside it");
    } else {
        fit.enqueue(String::new(), sender, receiver);
        fit.run();
    }
    if budget.is_spent() {
        fit.findings = Findings::default();
        fit.cannot_judge("changed, and is too large to compare");
    }
    fit.findings
}

/// Such an id changes where the references under it lead.
fn has_inner_id(root: &Value) -> bool {
    let mut ids = 0;
    walk::each(root, &mut |schema| ids += usize::from(schema.contains_key("$id")));
    ids > usize::from(root.get("$id").is_some())
}

/// Says that a keyword's value went from `old` to `new`.
pub(super) fn changed(keyword: &str, old: Option<&Value>, new: Option<&Value>) -> String {
    let show = |value: Option<&Value>| value.map_or("none".into(), quote);
    format!("changed `{keyword}` from {} to {}", show(old), show(new))
}

fn quote(value: &Value) -> String {
    cut(&value.to_string(), MAX_QUOTED).into_owned()
}

type Pair = (*const Value, *const Value);

struct Fit<'a> {
    item: &'a str,
    flow: Flow,
    sender: Document<'a>,
    receiver: Document<'a>,
    /// Where the schemas that are being compared are, such as `.lines[].count`.
    path: String,
    /// The pairs that are yet to be compared. Taking them in order finds each change by its shortest path.
    pending: VecDeque<(String, &'a Value, &'a Value)>,
    /// How many unions are being tried.
    trials: usize,
    /// The pairs of schemas that have been or will be compared. Meeting one again adds nothing, which ends recursion.
    assumed: HashSet<Pair>,
    /// The same in order, so that those of a branch which did not fit can be forgotten.
    history: Vec<Pair>,
    findings: Findings,
}

impl<'a> Fit<'a> {
    fn enqueue(&mut self, path: String, sent: &'a Value, taken: &'a Value) {
        let takes_anything = match taken {
            Value::Object(schema) => !schema.keys().any(|keyword| constrains(keyword)),
            other => *other == true,
        };
        let pair = (ptr::from_ref(sent), ptr::from_ref(taken));
        if !takes_anything && self.sender.budget.spend(path.len() / 16).is_some() && self.assumed.insert(pair) {
            self.history.push(pair);
            self.pending.push_back((path, sent, taken));
        }
    }

    fn run(&mut self) {
        while let Some((path, sent, taken)) = self.pending.pop_front() {
            self.path = path;
            self.schemas(sent, taken);
        }
    }

    fn schemas(&mut self, sent: &'a Value, taken: &'a Value) {
        let cases = self.sender.cases(sent).zip(self.receiver.cases(taken));
        match cases {
            Some((sent, taken)) if self.trials < MAX_TRIALS => self.cases(&sent, &taken),
            _ if self.sameness().of_schemas(sent, taken) => {}
            _ => self.cannot_judge("changed in a schema that is too intricate to compare"),
        }
        if let (Value::Object(sent), Value::Object(taken)) = (sent, taken) {
            // These describe the field, and so are in none of its cases if it is a union or a reference.
            self.sticky_keyword("x-mcp-header", sent, taken);
            if self.flow == Flow::Input && sent.contains_key("default") && taken.contains_key("default") {
                self.sticky_keyword("default", sent, taken);
            }
        }
    }

    fn sticky_keyword(&mut self, keyword: &str, sent: &Object, taken: &Object) {
        if sent.get(keyword) != taken.get(keyword) {
            self.cannot_judge(self.change_in(keyword, sent, taken));
        }
    }

    fn cases(&mut self, sent: &[Case<'a>], taken: &[Case<'a>]) {
        let mut listed = HashSet::new();
        let mut ranges = Vec::new();
        for case in taken {
            match *case {
                Case::Literal(value) => drop(listed.insert(identity(value))),
                Case::Range(kind, schema) => ranges.push((kind, schema)),
            }
        }
        for case in sent {
            if self.sender.budget.spend(1 + ranges.len()).is_none() {
                return;
            }
            let of_kind = |wanted| {
                let ranges = ranges.iter().filter(move |(kind, _)| Some(*kind) == wanted);
                ranges.map(|(_, schema)| *schema).collect::<Vec<_>>()
            };
            match *case {
                Case::Literal(value) if listed.contains(&identity(value)) => {}
                Case::Literal(value) => self.literal(value, &of_kind(Kind::of(value))),
                Case::Range(kind, schema) => self.range_among(kind, schema, &of_kind(Some(kind))),
            }
        }
    }

    fn literal(&mut self, value: &Value, candidates: &[&'a Object]) {
        let mut is_certain = true;
        for candidate in candidates {
            match self.receiver.allowed(candidate, vec![value]) {
                Some(allowed) if allowed.is_empty() => {}
                Some(_) => return,
                None => is_certain = false,
            }
        }
        if is_certain {
            self.unmatched(quote(value));
        } else {
            self.cannot_judge(format_args!("changed, and may not agree on {}", quote(value)));
        }
    }

    /// Finds a branch that takes all of the range. If none does, it reports the differences from the nearest.
    fn range_among(&mut self, kind: Kind, sent: &'a Object, candidates: &[&'a Object]) {
        if let [only] = candidates {
            return self.range(kind, sent, only);
        }
        let overlaps = |taken: &&'a Object| {
            let (ours, theirs) = (Case::Range(kind, sent), Case::Range(kind, taken));
            !self.sender.are_disjoint(&ours, self.receiver, &theirs)
        };
        match candidates.iter().copied().filter(overlaps).collect::<Vec<_>>()[..] {
            [] if candidates.is_empty() => self.unmatched(kind.describe()),
            [] => self.unmatched(self.variant(sent)),
            [only] => self.range(kind, sent, only),
            ref several => {
                let mut misfits = Vec::new();
                for taken in several {
                    match self.try_range(kind, sent, taken) {
                        found if found.len() == 0 => return,
                        found => misfits.push(found),
                    }
                }
                let nearest = misfits.into_iter().min_by_key(Findings::len);
                self.findings.append(nearest.unwrap_or_default());
            }
        }
    }

    /// Compares to the end, apart from all else. What was assumed on the way is kept only if it all fits.
    fn try_range(&mut self, kind: Kind, sent: &'a Object, taken: &'a Object) -> Findings {
        let findings = mem::take(&mut self.findings);
        let pending = mem::take(&mut self.pending);
        let path = self.path.clone();
        let known = self.history.len();
        self.trials += 1;
        self.range(kind, sent, taken);
        self.run();
        self.trials -= 1;
        self.pending = pending;
        self.path = path;
        if self.findings.len() > 0 {
            for pair in self.history.drain(known..) {
                self.assumed.remove(&pair);
            }
        }
        mem::replace(&mut self.findings, findings)
    }

    /// Names an object among the others of its union.
    fn variant(&self, sent: &'a Object) -> String {
        let tagged = required(sent).find_map(|name| match self.sender.tag(sent, name)? {
            [value] => Some(format!("the variant whose `{name}` is {}", quote(value))),
            _ => None,
        });
        let names = || required(sent).map(|name| format!("`{name}`")).collect::<Vec<_>>();
        tagged.unwrap_or_else(|| format!("the variant with the fields [{}]", names().join(", ")))
    }

    fn range(&mut self, kind: Kind, sent: &'a Object, taken: &'a Object) {
        let has = |keyword: &&str| sent.contains_key(*keyword) || taken.contains_key(*keyword);
        if let Some(keyword) = ENTANGLED.into_iter().find(has) {
            if !self.sameness().of_objects(sent, taken) {
                self.cannot_judge(format_args!("changed in a schema that has `{keyword}`"));
            }
            return;
        }
        for keyword in OPAQUE.into_iter().chain(COMBINING).filter(has) {
            if !self.sameness().of_keyword(keyword, sent, taken) {
                self.cannot_judge(format_args!("changed in `{keyword}`"));
            }
        }
        for (keyword, limit) in limits::compare(kind, sent, taken) {
            let change = self.change_in(keyword, sent, taken);
            match limit {
                LimitChange::Narrower => self.breaks(change),
                LimitChange::Unknown => self.cannot_judge(change),
            }
        }
        match kind {
            Kind::Array => self.items(sent, taken),
            Kind::Object => self.fields(sent, taken),
            _ => {}
        }
    }

    fn items(&mut self, sent: &'a Object, taken: &'a Object) {
        let item = |schema: &'a Object, index| {
            let own = list(schema, "prefixItems").get(index);
            own.or(schema.get("items")).unwrap_or(&ANYTHING)
        };
        let positions = list(sent, "prefixItems").len().max(list(taken, "prefixItems").len());
        let most = sent.get("maxItems").and_then(Value::as_u64).unwrap_or(u64::MAX);
        for index in (0..=positions).take_while(|index| (*index as u64) < most) {
            let step = if index < positions {
                format!("[{index}]")
            } else {
                "[]".into()
            };
            self.enqueue(format!("{}{step}", self.path), item(sent, index), item(taken, index));
        }
    }

    fn fields(&mut self, sent: &'a Object, taken: &'a Object) {
        let declared = |schema: &'a Object| {
            let fields = schema.get("properties").and_then(Value::as_object);
            fields.into_iter().flat_map(Object::keys).map(String::as_str)
        };
        let always_sent: BTreeSet<_> = required(sent).collect();
        let needed: BTreeSet<_> = required(taken).collect();
        let mut names = &always_sent | &needed;
        names.extend(declared(sent).chain(declared(taken)));
        if self.sender.budget.spend(names.len()).is_none() {
            return;
        }
        let others_sent = other_fields(sent);
        let others_taken = taken.get("additionalProperties").unwrap_or(&ANYTHING);
        let (old, new) = self.flow.orient(sent, taken);
        for name in names {
            self.at(format!(".{}", cut(name, MAX_QUOTED)), |fit| {
                // An argument that has become an entry of a map can still be sent.
                let is_entry = fit.flow == Flow::Input && other_fields(new).is_some();
                if field(old, name).is_some() && field(new, name).is_none() && !is_entry {
                    return fit.breaks("is gone");
                }
                if needed.contains(name) && !always_sent.contains(name) {
                    fit.breaks(match fit.flow {
                        Flow::Input => "is newly required",
                        Flow::Output => "may now be missing",
                    });
                }
                let undeclared = others_sent.or(always_sent.contains(name).then_some(&ANYTHING));
                if let Some(sent) = field(sent, name).or(undeclared) {
                    fit.field(sent, field(taken, name).unwrap_or(others_taken));
                }
            });
        }
        if let Some(others_sent) = others_sent {
            self.at(".*".into(), |fit| fit.field(others_sent, others_taken));
        }
    }

    fn field(&mut self, sent: &'a Value, taken: &'a Value) {
        if *taken != false || *sent == false {
            return self.enqueue(self.path.clone(), sent, taken);
        }
        self.breaks(match self.flow {
            Flow::Input => "is no longer allowed",
            Flow::Output => "is new, and the saved schema forbids it",
        });
    }

    fn at(&mut self, step: String, compare: impl FnOnce(&mut Self)) {
        let end = self.path.len();
        self.path.push_str(&step);
        compare(self);
        self.path.truncate(end);
    }

    fn sameness(&self) -> Sameness<'a> {
        Sameness::new((self.sender.root, self.receiver.root), self.sender.budget)
    }

    fn change_in(&self, keyword: &str, sent: &Object, taken: &Object) -> String {
        let (old, new) = self.flow.orient(sent, taken);
        changed(keyword, old.get(keyword), new.get(keyword))
    }

    /// The sender may send this, and the receiver has nothing like it.
    fn unmatched(&mut self, what: impl Display) {
        match self.flow {
            Flow::Input => self.breaks(format_args!("no longer takes {what}")),
            Flow::Output => self.breaks(format_args!("may now be {what}")),
        }
    }

    fn breaks(&mut self, change: impl Display) {
        self.findings.breaks(self.sentence(change));
    }

    fn cannot_judge(&mut self, change: impl Display) {
        self.findings.cannot_judge(self.sentence(change));
    }

    fn sentence(&self, change: impl Display) -> String {
        let side = match self.flow {
            Flow::Input => "input",
            Flow::Output => "output",
        };
        match self.path.strip_prefix('.').unwrap_or(&self.path) {
            "" => format!("{}: the {side} {change}", self.item),
            path => format!("{}: {side} `{path}` {change}", self.item),
        }
    }
}

/// The schema of the fields that an object may have besides those that it lists, if it may have any.
fn other_fields(schema: &Object) -> Option<&Value> {
    if let Some(others) = schema.get("additionalProperties") {
        return (*others != false).then_some(others);
    }
    let may_list_elsewhere = OPAQUE
        .iter()
        .chain(&COMBINING)
        .any(|keyword| schema.contains_key(*keyword));
    (may_list_elsewhere || !schema.contains_key("properties")).then_some(&ANYTHING)
}
