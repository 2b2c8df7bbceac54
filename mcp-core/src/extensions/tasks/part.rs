//! What a task keeps sealed: the parts of its job, and the note in its head. Their JSON is format 1 of each.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::delegation::{DELEGATED, DELEGATING, numbered};
use crate::handler::caller::StoredCaller;
use crate::handler::error::{AnswerError, CallError, Error};
use crate::handler::questions::{Question, Records, Transcript, is_failure_key};
use crate::support::json;
use crate::support::util::cut;

/// How many characters of a status message or a cause a head keeps.
const MAX_NOTE_TEXT: usize = 1000;

pub(super) type Raw = Box<RawValue>;

pub(super) fn raw(value: &impl Serialize) -> Result<Raw, Error> {
    // Parsing it proves that the part can be read back with this inside it.
    Ok(RawValue::from_string(serde_json::to_string(value)?)?)
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Part {
    /// The first part. It has the questions, answers and steps of the request too.
    Input {
        call: Box<Call>,
        transcript: Raw,
        steps: Records,
    },
    /// Steps and nested calls that finished together.
    Steps(Records),
    /// A round of questions.
    Dialog(Dialog),
    /// Some of the answers to the last round.
    Answers(BTreeMap<String, Raw>),
    /// What another system reported, with the number of its delegation.
    Report(u32, Report),
    /// A tool's result, which may be marked as an error.
    Result(Raw),
    /// A JSON-RPC error.
    Error(Raw),
    /// The application had the task tried again.
    Retry,
}

/// The call that a task carries out. It holds no token and no header.
#[derive(Deserialize, Serialize)]
pub(super) struct Call {
    pub(super) arguments: Raw,
    /// `None` where nobody is authenticated.
    pub(super) caller: Option<StoredCaller>,
    pub(super) revision: String,
    pub(super) capabilities: Raw,
    /// Whether the client can answer through `tasks/update`.
    pub(super) takes_questions: bool,
    pub(super) traceparent: Option<String>,
    pub(super) path: Option<String>,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Report {
    Value(Raw),
    Failure(String),
}

/// What a poll or a list needs beyond the clear fields of a head.
#[derive(Clone, Default, Deserialize, PartialEq, Serialize)]
pub(super) struct Note {
    pub(super) tenant: Option<String>,
    pub(super) subject: Option<String>,
    /// The scopes of its tool, for an instance that lacks the tool.
    pub(super) scopes: Vec<String>,
    /// Whether those were all of the tool's policy.
    pub(super) needs_only_scopes: bool,
    pub(super) message: Option<String>,
    /// Whether the message is another system's, which no guard has seen.
    pub(super) is_reported: bool,
    /// Why the last attempt failed, with what a client is not shown.
    pub(super) cause: Option<String>,
}

impl Note {
    pub(super) fn set_message(&mut self, message: &str, is_reported: bool) {
        self.message = Some(cut(message, MAX_NOTE_TEXT).into_owned());
        self.is_reported = is_reported;
    }

    pub(super) fn set_cause(&mut self, cause: &str) {
        self.cause = Some(cut(cause, MAX_NOTE_TEXT).into_owned());
    }
}

/// A task's questions and answers.
#[derive(Clone, Deserialize, Serialize)]
pub(super) struct Dialog {
    /// A [`Transcript`].
    pub(super) transcript: Raw,
    /// Every key under which the client has been asked something, as none may be used twice.
    pub(super) issued_keys: BTreeSet<String>,
    /// The unanswered questions, by the key that the client knows each under.
    pub(super) open: BTreeMap<String, Asked>,
}

#[derive(Clone, Deserialize, Serialize)]
pub(super) struct Asked {
    /// The handler's own key.
    key: String,
    pub(super) request: Raw,
}

impl Dialog {
    pub(super) fn next_round(
        mut issued_keys: BTreeSet<String>,
        round: &BTreeMap<String, Question>,
        transcript: &Transcript,
    ) -> Result<Self, Error> {
        let mut open = BTreeMap::new();
        for (key, question) in round {
            let mut issued = key.clone();
            while !issued_keys.insert(issued.clone()) {
                issued = format!("{}/{key}", issued_keys.len() + issued.len());
            }
            let asked = Asked {
                key: key.clone(),
                request: raw(&question.to_request())?,
            };
            open.insert(issued, asked);
        }
        Ok(Self {
            transcript: raw(transcript)?,
            issued_keys,
            open,
        })
    }

    /// The last round among these parts, with the answers that follow it.
    pub(super) fn last_of(parts: impl IntoIterator<Item = Part>) -> Result<Self, Error> {
        let (mut dialog, mut answers) = (None, BTreeMap::new());
        for part in parts {
            match part {
                Part::Dialog(round) => (dialog, answers) = (Some(round), BTreeMap::new()),
                Part::Answers(more) => answers.extend(more),
                _ => {}
            }
        }
        let mut dialog = dialog.ok_or("a task's questions are missing")?;
        if !answers.is_empty() {
            dialog.answer(&answers)?;
        }
        Ok(dialog)
    }

    pub(super) fn transcript(&self) -> Result<Transcript, Error> {
        Ok(serde_json::from_str(self.transcript.get())?)
    }

    /// Takes the answers to questions that are open, and ignores the rest unread.
    pub(super) fn answer(&mut self, answers: &BTreeMap<String, Raw>) -> Result<(), Error> {
        let mut transcript = self.transcript()?;
        for (key, answer) in answers {
            if let Some(asked) = self.open.remove(key) {
                let key = asked.key.clone();
                let unreadable = |cause| CallError::InvalidAnswer(AnswerError::Unreadable { key, cause });
                transcript.answer(&asked.key, json::parse(answer.get()).map_err(unreadable)?);
            }
        }
        transcript.check_answers()?;
        self.transcript = raw(&transcript)?;
        Ok(())
    }
}

/// All that a run starts from.
pub(super) struct History {
    pub(super) call: Box<Call>,
    pub(super) steps: Records,
    pub(super) dialog: Dialog,
    pub(super) reports: BTreeMap<u32, Report>,
}

impl History {
    pub(super) fn of(parts: Vec<Part>) -> Result<Self, Error> {
        let mut parts = parts.into_iter();
        let Some(Part::Input {
            call,
            transcript,
            mut steps,
        }) = parts.next()
        else {
            return Err("a task's input is missing".into());
        };
        let mut rounds = vec![Part::Dialog(Dialog {
            transcript,
            issued_keys: BTreeSet::new(),
            open: BTreeMap::new(),
        })];
        let mut reports = BTreeMap::new();
        // The steps and the report that record the last thing to happen, if that failed.
        let mut last_failure = (Vec::new(), None);
        for part in parts {
            match part {
                Part::Steps(more) => {
                    last_failure = (more.keys().filter(|key| is_failure_key(key)).cloned().collect(), None);
                    steps.extend(more);
                }
                Part::Report(number, report) => {
                    last_failure = match report {
                        Report::Failure(_) => (
                            [DELEGATING, DELEGATED].map(|key| numbered(key, number)).into(),
                            Some(number),
                        ),
                        Report::Value(_) => (Vec::new(), None),
                    };
                    reports.insert(number, report);
                }
                // A nested call or a delegation that failed last is made again, or the task could only fail as it did.
                Part::Retry => {
                    let (keys, report) = std::mem::take(&mut last_failure);
                    keys.iter().for_each(|key| drop(steps.remove(key)));
                    reports.retain(|number, _| Some(*number) != report);
                }
                other => rounds.push(other),
            }
        }
        Ok(Self {
            call,
            steps,
            dialog: Dialog::last_of(rounds)?,
            reports,
        })
    }
}
