//! What the program tells whoever started it.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use mcp_tower::BuildError;

/// How many mistakes are printed, and how many warnings besides those of skipped operations.
const MAX_SHOWN: usize = 10;

/// The library's methods that warnings advise, each with what this program has for it.
const REMEDIES: [(&str, &str); 2] = [
    ("`header_argument`", "--header-argument"),
    ("`before_send`", "UPSTREAM_HEADERS"),
];

/// A mistake or a warning begins with its place in this program's source, which means nothing to a user.
fn without_place(line: &str) -> &str {
    line.split_once(": ").map_or(line, |(_, problem)| problem)
}

fn list(heading: &str, lines: &[&str], most: usize) -> String {
    if lines.is_empty() {
        return String::new();
    }
    let mut text = format!("\n{heading} ({}):\n", lines.len());
    text.extend(lines.iter().take(most).map(|line| format!("  {}\n", printable(line))));
    if lines.len() > most {
        text += &format!("  and {} more\n", lines.len() - most);
    }
    text
}

/// Lines quote the document, which must not get to control a terminal.
fn printable(line: &str) -> String {
    line.replace(char::is_control, "\u{fffd}")
}

pub(crate) fn mistakes(error: &BuildError) -> String {
    let lines: Vec<_> = error.mistakes().iter().map(|line| without_place(line)).collect();
    format!("nothing is served{}", list("Mistakes", &lines, MAX_SHOWN).trim_end())
}

pub(crate) fn warnings(warnings: &[String]) -> String {
    let lines = warnings.iter().map(|line| without_place(line));
    let (skipped, others): (Vec<_>, Vec<_>) = lines.partition(|line| line.contains(" is skipped: "));
    let mut text = list("Skipped", &skipped, usize::MAX) + &list("Warnings", &others, MAX_SHOWN);
    if others.len() > MAX_SHOWN {
        text += "  RUST_LOG=warn logs them all.\n";
    }
    for (method, remedy) in REMEDIES {
        if others.iter().any(|line| line.contains(method)) {
            text += &format!("  In place of {method}, this program has {remedy}.\n");
        }
    }
    text
}

pub(crate) fn instructions(listening: SocketAddr, authenticates: bool) -> String {
    let reachable = match listening {
        SocketAddr::V4(any) if any.ip().is_unspecified() => (Ipv4Addr::LOCALHOST, any.port()).into(),
        SocketAddr::V6(any) if any.ip().is_unspecified() => (Ipv6Addr::LOCALHOST, any.port()).into(),
        other => other,
    };
    let (access, header) = if authenticates {
        (
            "Clients must sign in. Put a key in place of KEY.",
            " --header 'Authorization: Bearer KEY'",
        )
    } else {
        (
            "`MCP_API_KEYS` is not set, so only this machine is served, unless `MCP_ALLOW_UNAUTHENTICATED` is.",
            "",
        )
    };
    format!(
        "listening on http://{listening}/mcp
{access}

Connect a client (docs/clients.md has others):
  claude mcp add --transport http api http://{reachable}/mcp{header}
  npx @modelcontextprotocol/inspector --cli http://{reachable}/mcp --method tools/list{header}
"
    )
}
