//! Compiles and runs the manual's Rust snippets. The tutorial's are in `fleet/tutorial.rs`.

macro_rules! pages {
    ($($name:ident: $path:literal,)*) => {
        $(#[doc = include_str!(concat!("../../", $path))] mod $name {})*
    };
}

pages! {
    readme: "README.md",
    apps: "docs/apps.md",
    architecture: "docs/architecture.md",
    around_calls: "docs/around-calls.md",
    catalogs: "docs/catalogs.md",
    clients: "docs/clients.md",
    coming_from: "docs/coming-from.md",
    configuration: "docs/configuration.md",
    errors: "docs/errors.md",
    events: "docs/events.md",
    folders: "docs/folders.md",
    http_apis: "docs/http-apis.md",
    lambda: "docs/lambda.md",
    many_instances: "docs/many-instances.md",
    mounting: "docs/mounting.md",
    oauth_issuers: "docs/oauth-issuers.md",
    openapi: "docs/openapi.md",
    performance: "docs/performance.md",
    production: "docs/production.md",
    protocol: "docs/protocol.md",
    questions: "docs/questions.md",
    resources: "docs/resources.md",
    security: "docs/security.md",
    signing_in: "docs/signing-in.md",
    skills: "docs/skills.md",
    tasks: "docs/tasks.md",
    testing: "docs/testing.md",
    tools: "docs/tools.md",
}
