//! Compares what was listed with what is listed now.

use std::collections::BTreeMap;

use serde_json::Value;

use super::file::{Entries, File};
use super::fit::{self, Flow};
use super::report::Findings;

/// Compares an item's saved entry with its present one. The text names the item.
type Compare = fn(&str, &Value, &Value, &mut Findings);

pub(super) fn compare(old: &File, new: &File) -> Findings {
    let lists: [(_, &Entries, &Entries, Compare); 5] = [
        ("tool", &old.tools, &new.tools, tool),
        ("prompt", &old.prompts, &new.prompts, prompt),
        ("resource", &old.resources, &new.resources, resource),
        ("template", &old.resource_templates, &new.resource_templates, resource),
        ("event", &old.events, &new.events, event),
    ];
    let mut findings = Findings::default();
    for (kind, old, new, compare) in lists {
        // A template that has another text may still match every URI that it did.
        let templates: BTreeMap<_, _> = new
            .values()
            .filter_map(|entry| Some((entry["name"].as_str()?, entry["uriTemplate"].as_str()?)))
            .collect();
        for (key, before) in old {
            let item = format!("{kind} `{key}`");
            let successor = before["name"].as_str().and_then(|name| templates.get(name));
            match (new.get(key), successor) {
                (Some(after), _) if after == before => {}
                (Some(after), _) => compare(&item, before, after, &mut findings),
                (None, Some(template)) => findings.cannot_judge(format!("{item} is now `{template}`")),
                (None, None) => findings.breaks(format!("{item} is gone")),
            }
        }
    }
    findings
}

fn tool(item: &str, old: &Value, new: &Value, findings: &mut Findings) {
    findings.append(fit::compare(
        item,
        Flow::Input,
        &old["inputSchema"],
        &new["inputSchema"],
    ));
    match (old.get("outputSchema"), new.get("outputSchema")) {
        (Some(old), Some(new)) => findings.append(fit::compare(item, Flow::Output, old, new)),
        (Some(_), None) => findings.breaks(format!("{item} no longer has an output schema")),
        (None, _) => {}
    }
    // A host may call such a tool without asking its user, or call it twice.
    let is_read_only = new["annotations"]["readOnlyHint"] == true;
    for hint in ["readOnlyHint", "idempotentHint"] {
        if old["annotations"][hint] == true && new["annotations"][hint] != true && !is_read_only {
            findings.cannot_judge(format!("{item} no longer has `{hint}`"));
        }
    }
    let (old, new) = (&old["_meta"]["ui"], &new["_meta"]["ui"]);
    if old.get("resourceUri").is_some_and(|page| *page != new["resourceUri"]) {
        findings.cannot_judge(format!("{item} no longer has the page {}", old["resourceUri"]));
    }
    // A tool that says nothing is visible to both the model and the page.
    if new
        .get("visibility")
        .is_some_and(|visibility| *visibility != old["visibility"])
    {
        findings.cannot_judge(format!("{item} is now visible only to {}", new["visibility"]));
    }
}

fn event(item: &str, old: &Value, new: &Value, findings: &mut Findings) {
    for (flow, schema) in [(Flow::Input, "inputSchema"), (Flow::Output, "payloadSchema")] {
        findings.append(fit::compare(item, flow, &old[schema], &new[schema]));
    }
    let modes = |event: &Value| event["delivery"].as_array().cloned().unwrap_or_default();
    for mode in modes(old).into_iter().filter(|mode| !modes(new).contains(mode)) {
        findings.breaks(format!("{item} is no longer delivered by {mode}"));
    }
}

fn prompt(item: &str, old: &Value, new: &Value, findings: &mut Findings) {
    /// Whether each argument is required.
    fn arguments(prompt: &Value) -> BTreeMap<&str, bool> {
        let arguments = prompt["arguments"].as_array().into_iter().flatten();
        arguments
            .filter_map(|argument| Some((argument["name"].as_str()?, argument["required"] == true)))
            .collect()
    }

    let (old, new) = (arguments(old), arguments(new));
    for name in old.keys().filter(|name| !new.contains_key(*name)) {
        findings.breaks(format!("{item}: argument `{name}` is gone"));
    }
    for (name, is_required) in new {
        if is_required && old.get(name) != Some(&true) {
            findings.breaks(format!("{item}: argument `{name}` is newly required"));
        }
    }
}

fn resource(item: &str, old: &Value, new: &Value, findings: &mut Findings) {
    let (before, after) = (old.get("mimeType"), new.get("mimeType"));
    if before.is_some() && before != after {
        findings.breaks(format!("{item} {}", fit::changed("mimeType", before, after)));
    }
}
