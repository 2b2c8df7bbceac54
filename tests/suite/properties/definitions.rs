//! The checks of the fuzz targets for patterns, schemas, skills, folders and search, on text made of likely pieces.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::{json_of, seeded};

const KEYWORDS: &[&str] = &[
    "type",
    "properties",
    "items",
    "anyOf",
    "allOf",
    "not",
    "enum",
    "$ref",
    "minimum",
    "a",
];
const WORDS: &[&str] = &["#", "object", "array", "string", "integer", "null", "a"];

/// Up to six of the pieces, which are separated by spaces.
fn text_of(pieces: &'static str) -> impl Strategy<Value = String> {
    let pieces: Vec<_> = pieces.split(' ').collect();
    vec(select(pieces), 0..7).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn a_published_pattern_accepts_what_the_server_does(
        pattern in text_of(r"a é ^ $ . + ? | \d \w \s \- \z [a-c] [^\w-.] (?i) (?s) (?P<n>a) {2}"),
        text in text_of("a A é É 1 - . \n"),
    ) {
        fuzz::patterns(format!("{pattern}\n{text}").as_bytes());
    }

    #[test]
    fn any_schema_is_refused_or_served(lines in vec(json_of(KEYWORDS, WORDS), 3)) {
        fuzz::schemas(format!("{}\n{}\n{}", lines[0], lines[1], lines[2]).as_bytes());
    }

    #[test]
    fn any_skill_is_left_out_or_served(more in text_of("a é \n \r\n : &x *x [ ] ' ~ --- #")) {
        fuzz::skills(format!("---\nname: a\ndescription: {more}\n---\nText").as_bytes());
    }

    #[test]
    fn no_path_leaves_a_folder(path in text_of(r"../ %2e%2e %2F / \ ./ src/ lib.rs Cargo.toml %00 %")) {
        fuzz::folder_paths(path.as_bytes());
    }

    #[test]
    fn a_shared_word_finds_a_tool_whatever_surrounds_it(text in "\\PC{0,12}\n\\PC{0,12}") {
        fuzz::search(text.as_bytes());
    }
}
