//! One run of an item: who may run it, the hooks around it, the tools that it calls, its errors and its result.

mod access_table;
mod around;
mod confirmation;
mod end_hook;
mod errors;
mod failures;
mod metering;
mod nested;
mod once;
mod passing_on;
mod permissions;
mod reporting;
mod results;
mod values;
mod visibility;

use std::sync::{Arc, Mutex};

use mcp_tower::{Builder, CallInfo, Interceptor, Outcome, Server};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Deserialize, Serialize, JsonSchema)]
struct Amount {
    amount: u32,
}

fn amount(amount: u32) -> Value {
    json!({ "amount": amount })
}

fn confirmed(confirm: bool) -> Value {
    json!({ "action": "accept", "content": { "confirm": confirm } })
}

/// What handlers and hooks did, in order. As an interceptor it notes each call's end.
#[derive(Clone, Default)]
struct Trail(Arc<Mutex<Vec<String>>>);

impl Trail {
    fn builder() -> (Self, Builder<Self>) {
        let trail = Self::default();
        (
            trail.clone(),
            Server::builder("run", "1.0").interceptor(trail.clone()).state(trail),
        )
    }

    fn add(&self, step: impl Into<String>) {
        self.0.lock().unwrap().push(step.into());
    }

    fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}

impl Interceptor for Trail {
    fn after(&self, call: &CallInfo, outcome: &Outcome) {
        self.add(format!(
            "{} {} {}",
            call.name().unwrap(),
            call.arguments(),
            outcome.kind().as_str()
        ));
    }
}
