//! Reading a configuration: what each way of writing a value means, and what is refused.

use mcp_tower::Config;
use serde_json::{Value, json};

const STATE_KEY: &str = "hunter2-hunter2-hunter2-hunter2-hunter2";

fn read(name: &str, value: &str) -> Result<Value, String> {
    Config::from_vars([(name, value)])
        .map(|config| json!(config))
        .map_err(|error| error.to_string())
}

#[test]
fn values_are_read_as_people_write_them() {
    let lists = [
        "a,b",
        " a , b ,\r\n",
        "a\r\nb",
        r#"["a", " b"]"#,
        r#"'["a","b"]'"#,
        r#""a,b""#,
        r#""a", "b""#,
    ];
    let table: &[(&str, &[&str], Value)] = &[
        ("tool_deny", &lists, json!(["a", "b"])),
        ("guards", &["", " ", "[]", "\"\""], json!([])),
        ("api_key_scopes", &["a b", "a, b"], json!(["a", "b"])),
        (
            "guards",
            &["mixed_script,length", "Mixed-Script, length = 10000"],
            json!(["mixed_script", "length=10000"]),
        ),
        (
            "allowed_hosts",
            &["[::1]:80,a.example", r#"["[::1]:80","a.example"]"#],
            json!(["[::1]:80", "a.example"]),
        ),
        (
            "allowed_origins",
            &["*, vscode-webview://abc"],
            json!(["*", "vscode-webview://abc"]),
        ),
        (
            "rate_limit",
            &["60/60s", "60/1m", "60/min", " 60 / 1 minute\r", "\"60/60s\""],
            json!("60/1m"),
        ),
        ("rate_limit", &["off", "OFF"], json!("off")),
        (
            "call_timeout",
            &["90s", "1m 30s", "1.5m", "90 seconds", "90000ms"],
            json!("1m 30s"),
        ),
        ("cache_lists_for", &["0", "0s"], json!("0s")),
        (
            "max_body_size",
            &["1MiB", "1 mib", "1024KiB", "1048576"],
            json!(1 << 20),
        ),
        ("max_body_size", &["1.5MB", "1500 kB"], json!(1_500_000)),
        ("page_size", &["50", " 50\r\n", "'50'"], json!(50)),
        ("sessions", &["true", "True", "1", "yes", "ON"], json!(true)),
        ("sessions", &["false", "0", "no", "off"], json!(false)),
    ];
    for (key, spellings, expected) in table {
        for spelling in *spellings {
            let (name, expected) = (format!("MCP_{}", key.to_uppercase()), json!({ *key: expected }));
            assert_eq!(read(&name, spelling), Ok(expected.clone()), "{name}={spelling}");
            let file: Config = serde_json::from_value(json!({ *key: spelling })).unwrap();
            assert_eq!(json!(file), expected);
            assert_eq!(
                json!(serde_json::from_value::<Config>(expected.clone()).unwrap()),
                expected,
                "a round trip"
            );
        }
    }
}

#[test]
fn a_doubtful_value_is_refused_with_its_name_and_the_fix() {
    let table: &[(&str, &[&str], &str)] = &[
        (
            "MCP_RATE_LIMIT",
            &["60", "60/60", "0/60s", "60/0s", "-1/s", "60/M", "60/"],
            "such as `60/60s`",
        ),
        ("MCP_RATE_LIMIT", &["", " \r"], "is empty"),
        ("MCP_LOOPBACK_ONLY", &[""], "is empty"),
        ("MCP_OAUTH_ISSUER", &[""], "is empty"),
        ("MCP_LOOPBACK_ONLY", &["ture", "true local"], "`true` or `false`"),
        (
            "MCP_CALL_TIMEOUT",
            &["30", "30000", "5M", "-1s", "1,5s", "99999999999999999999y"],
            "with its unit",
        ),
        ("MCP_CALL_TIMEOUT", &["0", "0s"], "above zero"),
        (
            "MCP_MAX_BODY_SIZE",
            &["0", "1,024", "1.024", "big", "-1"],
            "such as `4MiB`",
        ),
        ("MCP_PAGE_SIZE", &["0", "1,000", "1.000", "1e3"], "whole number"),
        (
            "MCP_TOOL_DENY",
            &["[a, b]", "['a']", r#"["a""#, "{}"],
            "not a JSON array",
        ),
        (
            "MCP_GUARDS",
            &["sql,injektion"],
            "`injektion`; the guards are invisible, mixed_script, injection, sql",
        ),
        ("MCP_GUARDS", &["length=0", "length=many", "sql=1"], "unknown guard"),
        (
            "MCP_ALLOWED_ORIGINS",
            &["a.example", "https://a.example/app", "https://*.example"],
            "an origin such as",
        ),
        (
            "MCP_ALLOWED_ORIGINS",
            &["https://a.example https://b.example"],
            "an origin such as",
        ),
        (
            "MCP_ALLOWED_HOSTS",
            &["https://a.example", "*.example", "a.example;b.example"],
            "a host such as",
        ),
        ("MCP_ALLOWED_HOSTS", &["", " ", ",", "[]"], "list what is allowed"),
        ("MCP_TOOL_ALLOW", &["", " ", ",", "[]"], "list what is allowed"),
        ("MCP_ALLOW_UNAUTHENTICATED", &[""], "is empty"),
        (
            "MCP_API_KEYS",
            &[r#"["a", {"key": "a", "scopes": "write"}]"#],
            "one key to two different callers",
        ),
        ("MCP_STATE_KEY", &["", "short"], "at least 32 bytes"),
        (
            "MCP_API_KEYS",
            &["${KEYS}", "$(cat keys)", "[redacted],a", r#"["[redacted]"]"#],
            "MCP_API_KEYS",
        ),
        ("MCP_API_KEYS", &["a b", "\"a", "clé"], "put commas between keys"),
        ("MCP_API_KEYS", &[r#"[""]"#, r#"[{"key": null}]"#], "is empty"),
        ("MCP_MAX_SESSIONS", &["5"], "unless `MCP_SESSIONS`"),
        ("MCP_OAUTH_ISSUER", &["https://login.example"], "`MCP_OAUTH_RESOURCE`"),
    ];
    for (name, values, fix) in table {
        for value in *values {
            let error = read(name, value).expect_err(&format!("{name}={value}"));
            assert!(error.contains(name) && error.contains(fix), "{name}={value}: {error}");
        }
    }
    assert!(read("MCP_OAUTH_SCOPES", "read").unwrap_err().contains("needs both"));
}

#[test]
fn a_comment_in_a_variable_is_refused_and_a_hash_in_its_value_is_kept() {
    for (name, value) in [
        ("MCP_API_KEY_SCOPES", "read # not write"),
        ("MCP_API_KEY_SCOPES", "\"read\"\t#write"),
        ("MCP_API_KEY_SCOPES", r#"["read"] # not write"#),
        ("MCP_STATE_KEY", &format!("{STATE_KEY}  # rotated")),
    ] {
        let error = read(name, value).unwrap_err();
        assert!(
            error.contains(&format!("`{name}` has a `#` comment")) && !error.contains("hunter2"),
            "{error}"
        );
    }
    for (value, expected) in [("Shop #1", "Shop #1"), ("#a#b", "#a#b"), ("'a # b'", "a # b")] {
        assert_eq!(read("MCP_API_KEY_REALM", value).unwrap()["api_key_realm"], expected);
    }
}

#[test]
fn a_misspelt_variable_is_named_with_the_one_that_was_meant() {
    let table: &[(&str, &[&str])] = &[
        (
            "MCP_API_KEYS",
            &[
                "MCP_API_KEY",
                "MCP_APIKEYS",
                "MCP_API_KYES",
                "MPC_API_KEYS",
                "MCP__API_KEYS",
                "MCP-API-KEYS",
            ],
        ),
        (
            "MCP_TOOL_DENY",
            &[
                "MCP_TOOLS_DENY",
                "MCP_DENY_TOOLS",
                "MCP_DENIED_TOOLS",
                "MCP_TOOL_DENYLIST",
                "MCP_TOOL_DENI",
            ],
        ),
        (
            "MCP_TOOL_ALLOW",
            &["MCP_ALLOWED_TOOLS", "MCP_TOOL_ALOW", "MCP_TOOL_ALLOW_LIST"],
        ),
        ("MCP_GUARDS", &["MCP_GUARD", "MCP_GAURDS"]),
        ("MCP_RATE_LIMIT", &["MCP_RATELIMIT", "MCP_RATE_LIMT"]),
        ("MCP_ALLOWED_ORIGINS", &["MCP_ALLOW_ORIGIN", "MCP_ALLOWED_ORGINS"]),
        ("MCP_STATE_KEY", &["MCP_STATE_KEYS"]),
        ("MCP_REQUIRE_SIGN_IN", &["MCP_REQUIRE_SIGNIN"]),
        ("MCP_OAUTH_TENANTS", &["MCP_OAUTH_TENANT"]),
        ("MCP_OAUTH_JWKS_URL", &["MCP_OAUTH_JWKS_URI"]),
    ];
    for (meant, names) in table {
        for name in *names {
            let error = read(name, "x").expect_err(name);
            assert!(
                error.ends_with(&format!("`{name}` is not a setting; did you mean `{meant}`?")),
                "{error}"
            );
        }
    }
    for name in ["mcp_page_size", "\u{feff}MCP_PAGE_SIZE", "MCP_PAGE_SIZE "] {
        assert_eq!(read(name, "5"), Ok(json!({ "page_size": 5 })));
    }
}

#[test]
fn the_variables_of_clients_and_hosts_are_left_alone() {
    let theirs = "MCP_TIMEOUT MCP_TOOL_TIMEOUT MCP_CLIENT_ID MCP_CLIENT_SECRET MCP_OAUTH_CALLBACK_PORT \
        MCP_OAUTH_CALLBACK_URL MCP_SERVER_REQUEST_TIMEOUT MCP_REQUEST_MAX_TOTAL_TIMEOUT MCP_PROXY_AUTH_TOKEN \
        MCP_AUTO_OPEN_ENABLED MCP_INSPECTOR_API_TOKEN MCP_INSPECTOR_ALLOWED_HOSTS MCP_CATALOG_PATH MCP_STORAGE_DIR \
        MCP_LOG_FILE MCP_DEBUG MCP_SERVER_URL MCP_SESSION_ID MCP_VERSION MCP_CONFIG_PATH MCP_PORT MCP_SERVICE_HOST \
        MAX_MCP_OUTPUT_TOKENS API_KEYS MCP MCP_";
    for name in theirs.split_whitespace() {
        assert_eq!(read(name, "30000"), Ok(json!({})), "{name}");
    }
}

#[cfg(unix)]
#[test]
fn only_our_own_variables_need_be_utf8() {
    use std::ffi::OsStr;
    use std::os::unix::ffi::OsStrExt;

    let bytes = OsStr::from_bytes(b"\xff");
    assert!(Config::from_vars([(bytes, bytes)]).is_ok());
    assert!(
        Config::from_vars([("MCP_API_KEYS", bytes)])
            .unwrap_err()
            .to_string()
            .contains("is not UTF-8")
    );
}

#[test]
fn a_file_is_overridden_by_variables() {
    let file = "tool_deny = ['a']\npage_size = 5\nsessions = true\n[[api_keys]]\nkey = 'k'\nscopes = ['read']";
    let config = toml::from_str::<Config>(file)
        .unwrap()
        .with_vars([("MCP_PAGE_SIZE", "7")])
        .unwrap();
    let expected = json!({ "api_keys": ["[redacted]"], "tool_deny": ["a"], "page_size": 7, "sessions": true });
    assert_eq!(json!(config), expected);
}

#[test]
fn an_empty_variable_does_not_clear_a_files_list() {
    let file = || toml::from_str::<Config>("tool_deny = ['a']\nguards = ['sql']").unwrap();
    for (name, blank) in [("MCP_TOOL_DENY", " "), ("MCP_GUARDS", "\"\""), ("MCP_GUARDS", ",")] {
        let error = file().with_vars([(name, blank)]).unwrap_err().to_string();
        assert!(
            error.contains(&format!("`{name}` is empty, which would clear the list")),
            "{error}"
        );
    }
    let config = file()
        .with_vars([("MCP_TOOL_DENY", "b"), ("MCP_OUTPUT_GUARDS", "")])
        .unwrap();
    assert_eq!(json!(config)["tool_deny"], json!(["b"]));
}

#[test]
fn every_mistake_in_a_file_is_named_at_once() {
    let file = r#"{ "apiKeys": [], "colour": 1, "guards": [], "guards": [], "call_timeout": 30, "api_keys": [12] }"#;
    let error = serde_json::from_str::<Config>(file).unwrap_err().to_string();
    for mistake in [
        "`apiKeys` is not a setting; did you mean `api_keys`?",
        "`colour` is not a setting; the settings are api_keys, ",
        "`guards` is given twice",
        "`call_timeout` must be a duration",
        "put it in quotes",
    ] {
        assert!(error.contains(mistake), "{error}");
    }
}

#[test]
fn no_secret_is_shown() {
    let keys = r#"["hunter2", {"key": "hunter2-b", "subject": "hunter2-holder"}]"#;
    let config = Config::from_vars([("MCP_API_KEYS", keys), ("MCP_STATE_KEY", STATE_KEY)]).unwrap();
    let config = config.with_api_key("hunter2-c", mcp_tower::Caller::new("c"));
    let saved = json!(config).to_string();
    let mut shown = vec![format!("{config:?} {config:#?} {:?}", config.api_keys()), saved.clone()];
    let variables = [
        ("MCP_API_KEYS", r#"["hunter2""#),
        ("MCP_API_KEYS", r#"{"hunter2": "ada"}"#),
        ("MCP_API_KEYS", r#"[{"hunter2": "ada"}]"#),
        ("MCP_API_KEYS", r#"[["hunter2"]]"#),
        ("MCP_API_KEYS", "hunter2 hunter2"),
        ("MCP_API_KEY", "hunter2"),
        ("MCP_STATE_KEY", "hunter2"),
        ("MCP_RATE_LIMIT", "60/60s MCP_API_KEYS=hunter2"),
        ("MCP_GUARDS", "sql MCP_API_KEYS=hunter2"),
        ("MCP_ALLOWED_ORIGINS", "https://ada:hunter2@a.example"),
    ];
    shown.extend(variables.map(|variable| format!("{:?}", Config::from_vars([variable]).unwrap_err())));
    let files = [
        r#""hunter2""#,
        r#"["hunter2"]"#,
        r#"{"api_keys": {"hunter2": 1}}"#,
        r#"{"api_key": "hunter2"}"#,
        &saved,
    ];
    shown.extend(files.map(|file| serde_json::from_str::<Config>(file).unwrap_err().to_string()));
    shown.push(
        toml::from_str::<Config>("api_keys = 'hunter2'\npage_size = 0")
            .unwrap_err()
            .message()
            .into(),
    );
    for text in shown {
        assert!(!text.contains("hunter2"), "{text}");
    }
}

fn every_key() -> Vec<String> {
    let error = serde_json::from_str::<Config>(r#"{ "colour": 1 }"#)
        .unwrap_err()
        .to_string();
    let (_, keys) = error.split_once("the settings are ").unwrap();
    let keys = keys.split(" at line").next().unwrap();
    keys.split(", ").map(String::from).collect()
}

#[test]
fn a_near_miss_of_any_setting_stops_start_up() {
    for key in every_key() {
        let name = format!("MCP_{}X", key.to_uppercase());
        assert!(read(&name, "x").expect_err(&name).contains("did you mean"), "{name}");
    }
}

#[test]
fn the_manual_lists_every_setting() {
    for key in every_key() {
        let row = format!("| `MCP_{}` ", key.to_uppercase());
        assert!(include_str!("../../../docs/configuration.md").contains(&row), "{row}");
    }
}
