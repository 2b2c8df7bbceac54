//! What a call had done by the time it failed.

use std::collections::BTreeMap;
use std::fmt;

/// A model that reads only of a failure tries again, so the failure of a write says this too.
#[derive(Clone, Debug)]
pub(crate) enum Effects {
    /// The handler succeeded, and only its result is lost.
    Whole,
    /// So many calls of each of these tools, and so many steps, had finished.
    Part {
        tools: BTreeMap<String, usize>,
        steps: usize,
    },
    /// The handler was cut short, or a hook failed after it.
    Unknown,
}

impl fmt::Display for Effects {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (tools, steps) = match self {
            Self::Whole => return f.write_str("The call ran, and only its result is lost. Do not repeat it."),
            Self::Unknown => return f.write_str("The call may have taken effect. Check before you repeat it."),
            Self::Part { tools, steps } => (tools, *steps),
        };
        let counted = |count, noun| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
        let calls = tools
            .iter()
            .map(|(tool, count)| format!("{} of `{tool}`", counted(*count, "call")));
        let parts: Vec<_> = calls.chain((steps > 0).then(|| counted(steps, "step"))).collect();
        write!(
            f,
            "Part of the call ran before that, and is not undone: {}. Do not repeat that part.",
            parts.join(", ")
        )
    }
}
