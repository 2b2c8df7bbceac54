//! Keeps track of a call's questions and answers from one run of its handler to the next.

use std::collections::BTreeMap;
use std::sync::Mutex;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::journal::{Journal, Records};
use super::seal::digest;
use crate::handler::error::{AnswerError, CallError, Error};
use crate::protocol::{Capability, Obstacle};
use crate::support::util::lock;

/// The key of the question that [`Tool::confirm`](crate::Tool::confirm) asks.
pub(crate) const CONFIRMATION: &str = "mcp.confirm";

/// The parser's limit, less the three levels that a transcript puts around an answer.
const MAX_ANSWER_DEPTH: usize = 124;

/// As many as one message may hold.
const MAX_ANSWER_CONTAINERS: usize = 100_000;

/// Empty until something is asked or answered.
#[derive(Default)]
pub(crate) struct Conversation(Mutex<Option<Box<Rounds>>>);

#[derive(Default)]
struct Rounds {
    transcript: Transcript,
    journal: Journal,
    /// Answers that came without state, and so belong to whatever is asked under their key.
    unsolicited: Map<String, Value>,
    /// The digest of each question that this run of the handler has reached.
    reached: BTreeMap<String, String>,
    unanswered: BTreeMap<String, Question>,
}

/// What has been asked and answered so far. Its JSON is the sealed request state.
#[derive(Clone, Default, Deserialize, Serialize)]
pub(crate) struct Transcript {
    /// Milliseconds since the Unix epoch.
    pub(crate) expires: u64,
    rounds: u32,
    questions: BTreeMap<String, Asked>,
    /// The journal, which only format 2 has. A task keeps its own apart.
    #[serde(default, skip_serializing_if = "Records::is_empty")]
    pub(crate) steps: Records,
}

#[derive(Clone, Deserialize, Serialize)]
struct Asked {
    digest: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    answer: Option<Value>,
}

pub(crate) struct Question {
    pub(crate) capability: Capability,
    pub(crate) params: Value,
}

impl Question {
    /// The question as a member of `inputRequests`.
    pub(crate) fn to_request(&self) -> Value {
        json!({ "method": self.capability.method(), "params": self.params })
    }
}

impl Conversation {
    fn with<T>(&self, act: impl FnOnce(&mut Rounds) -> T) -> T {
        act(lock(&self.0).get_or_insert_default())
    }

    /// The answer, if it is known. Otherwise the question is noted for the next round.
    pub(crate) fn ask(
        &self,
        key: &str,
        question: Question,
        obstacle: Option<Obstacle>,
    ) -> Result<Option<Value>, Error> {
        let digest = digest(json!([question.capability.method(), question.params]));
        self.with(|rounds| {
            let reached_before = rounds.reached.insert(key.to_owned(), digest.clone());
            if reached_before.is_some_and(|other| other != digest) {
                return Err(format!("two different questions have the key `{key}`").into());
            }
            let answer = match rounds.transcript.questions.remove(key) {
                Some(Asked {
                    digest: earlier,
                    answer: Some(answer),
                }) if earlier == digest => Some(answer),
                _ => rounds.unsolicited.remove(key),
            };
            if answer.is_none() {
                if let Some(obstacle) = obstacle {
                    return Err(CallError::CannotAsk(question.capability, obstacle).into());
                }
                rounds.unanswered.insert(key.to_owned(), question);
            }
            rounds.transcript.questions.insert(
                key.to_owned(),
                Asked {
                    digest,
                    answer: answer.clone(),
                },
            );
            Ok(answer)
        })
    }

    pub(crate) fn has_unanswered(&self) -> bool {
        lock(&self.0)
            .as_ref()
            .is_some_and(|rounds| !rounds.unanswered.is_empty())
    }

    /// Takes the unanswered questions as the next round.
    pub(crate) fn begin_round(&self, max_rounds: u32) -> Result<BTreeMap<String, Question>, Error> {
        self.with(|rounds| {
            rounds.transcript.rounds += 1;
            if rounds.transcript.rounds > max_rounds {
                return Err(Error::tool(format_args!(
                    "this call needs more than {max_rounds} rounds of questions"
                )));
            }
            rounds.reached.clear();
            rounds.journal.begin_run();
            Ok(std::mem::take(&mut rounds.unanswered))
        })
    }

    pub(crate) fn transcript(&self) -> Transcript {
        self.with(|rounds| rounds.transcript.clone())
    }

    pub(crate) fn resume(&self, transcript: Transcript, journal: Journal) {
        self.with(|rounds| (rounds.transcript, rounds.journal) = (transcript, journal));
    }

    pub(crate) fn with_journal<T>(&self, act: impl FnOnce(&mut Journal) -> T) -> T {
        self.with(|rounds| act(&mut rounds.journal))
    }

    /// Takes in answers that a client sent before it was asked.
    pub(crate) fn offer(&self, mut answers: Map<String, Value>) {
        // A confirmation counts only as the answer to a question that showed these arguments.
        answers.retain(|key, _| !key.ends_with(CONFIRMATION));
        self.with(|rounds| rounds.unsolicited = answers);
    }

    pub(crate) fn answer(&self, key: &str, answer: Value) {
        self.with(|rounds| rounds.transcript.answer(key, answer));
    }

    pub(crate) fn is_answered(&self, key: &str) -> bool {
        self.with(|rounds| {
            rounds
                .transcript
                .questions
                .get(key)
                .is_none_or(|asked| asked.answer.is_some())
        })
    }
}

impl Transcript {
    /// An answer to a question that was not asked, or has been answered, is ignored.
    pub(crate) fn answer(&mut self, key: &str, answer: Value) {
        if let Some(asked) = self.questions.get_mut(key) {
            asked.answer.get_or_insert(answer);
        }
    }

    pub(crate) fn has_confirmation(&self) -> bool {
        self.questions.keys().any(|key| key.ends_with(CONFIRMATION))
    }

    /// Refuses answers that could be stored, but not read again.
    pub(crate) fn check_answers(&self) -> Result<(), Error> {
        let mut containers = 0;
        for (key, asked) in &self.questions {
            let depth = asked.answer.as_ref().map_or(0, |answer| depth(answer, &mut containers));
            let error = if depth > MAX_ANSWER_DEPTH {
                let (key, limit) = (key.clone(), MAX_ANSWER_DEPTH);
                AnswerError::TooDeep { key, limit }
            } else if containers > MAX_ANSWER_CONTAINERS {
                let (key, limit) = (key.clone(), MAX_ANSWER_CONTAINERS);
                AnswerError::TooManyContainers { key, limit }
            } else {
                continue;
            };
            return Err(CallError::InvalidAnswer(error).into());
        }
        Ok(())
    }
}

/// How deep a value is nested. Its objects and arrays are added to `containers`.
fn depth(value: &Value, containers: &mut usize) -> usize {
    let deepest = match value {
        Value::Array(items) => items.iter().map(|item| depth(item, containers)).max(),
        Value::Object(fields) => fields.values().map(|field| depth(field, containers)).max(),
        _ => return 0,
    };
    *containers += 1;
    1 + deepest.unwrap_or(0)
}
