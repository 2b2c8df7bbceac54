//! The protocol's methods.

macro_rules! operations {
    ($($op:ident = $method:literal,)*) => {
        /// The protocol's own methods.
        #[derive(Clone, Copy, Debug, Default, PartialEq)]
        pub(crate) enum Op {
            $($op,)*
            #[default]
            Other,
        }

        impl Op {
            pub(crate) fn of(method: &str) -> Self {
                match method {
                    $($method => Self::$op,)*
                    _ => Self::Other,
                }
            }

            pub(crate) fn method(self) -> Option<&'static str> {
                match self {
                    $(Self::$op => Some($method),)*
                    Self::Other => None,
                }
            }
        }
    };
}

operations! {
    CallTool = "tools/call",
    ListTools = "tools/list",
    ReadResource = "resources/read",
    ListResources = "resources/list",
    ListTemplates = "resources/templates/list",
    Subscribe = "resources/subscribe",
    Unsubscribe = "resources/unsubscribe",
    GetPrompt = "prompts/get",
    ListPrompts = "prompts/list",
    Complete = "completion/complete",
    Initialize = "initialize",
    Discover = "server/discover",
    Ping = "ping",
    SetLevel = "logging/setLevel",
    Listen = "subscriptions/listen",
    StreamEvents = "events/stream",
    Cancelled = "notifications/cancelled",
}

impl Op {
    /// Whether it is answered with notifications for as long as its client stays, and so has no timeout.
    pub(crate) fn is_stream(self) -> bool {
        matches!(self, Self::Listen | Self::StreamEvents)
    }

    /// The field of the params that names the item, if the method is about one.
    pub(super) fn target_field(self) -> Option<&'static str> {
        match self {
            Self::CallTool | Self::GetPrompt => Some("name"),
            Self::ReadResource | Self::Subscribe | Self::Unsubscribe => Some("uri"),
            _ => None,
        }
    }
}
