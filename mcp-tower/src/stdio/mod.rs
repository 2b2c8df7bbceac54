//! The stdio transport: one JSON-RPC message a line, to and from the process that started this one.

mod connection;
mod ids;
mod lines;
mod output;
mod threads;

use std::fs::File;
use std::io::{self, Write};
use std::time::Duration;

use filedescriptor::{AsRawFileDescriptor, FileDescriptor, StdioDescriptor};
use mcp_core::{Caller, Server};
use tokio::io::{AsyncRead, AsyncWrite};

use self::connection::StdioSettings;
use self::threads::{ThreadReader, ThreadWriter};
use crate::support::util::MAX_MESSAGE_SIZE;

const DEFAULT_DRAIN_TIMEOUT: Duration = Duration::from_secs(5);

/// Serves standard input and output until the input ends, with the defaults of [`Stdio`].
///
/// ```no_run
/// # async fn run(server: mcp_tower::Server) -> std::io::Result<()> {
/// mcp_tower::stdio::serve(server).await
/// # }
/// ```
pub async fn serve(server: Server) -> io::Result<()> {
    Stdio::new(server).serve().await
}

/// The settings of the stdio transport. Calls run concurrently, and both eras are served.
///
/// While more than 4 MiB of output waits for the client to read it, no more requests are taken.
#[derive(Clone, Debug)]
#[must_use]
pub struct Stdio {
    settings: StdioSettings,
}

impl Stdio {
    /// The default settings.
    pub fn new(server: Server) -> Self {
        let settings = StdioSettings {
            server,
            caller: Caller::local(),
            max_line_size: MAX_MESSAGE_SIZE,
            drain_timeout: DEFAULT_DRAIN_TIMEOUT,
        };
        Self { settings }
    }

    /// The server that answers, for example to read the [warnings](Server::warnings) of one that a
    /// [`Config`](crate::Config) built.
    pub fn server(&self) -> &Server {
        &self.settings.server
    }

    /// Says who is calling. The default is [`Caller::local`].
    pub fn caller(mut self, caller: Caller) -> Self {
        self.settings.caller = caller;
        self
    }

    /// How many bytes a line may have. A longer one is answered with an error and skipped. The default is 4 MiB.
    pub fn max_line_size(mut self, bytes: usize) -> Self {
        self.settings.max_line_size = bytes;
        self
    }

    /// How long calls may go on after the input ends, before they time out. The default is 5 seconds. Tools that run
    /// to completion are waited for regardless, and so is a client that is slow to read the replies.
    pub fn drain_timeout(mut self, timeout: Duration) -> Self {
        self.settings.drain_timeout = timeout;
        self
    }

    /// Serves standard input and output until the input ends.
    ///
    /// Meanwhile anything else that the process writes to standard output, such as a stray `println!`, goes to
    /// standard error. Standard input reads as empty, so a child process cannot take a request.
    ///
    /// To stop sooner, as on a signal, drop the future.
    pub async fn serve(self) -> io::Result<()> {
        let (empty, _) = io::pipe()?;
        let input = Diverted::new(StdioDescriptor::Stdin, &empty)?;
        let output = Diverted::new(StdioDescriptor::Stdout, &io::stderr())?;
        self.serve_streams(
            ThreadReader::spawn(input.file()?)?,
            ThreadWriter::spawn(output.file()?)?,
        )
        .await
    }

    /// Serves any pair of streams with the same framing, such as the halves of a Unix socket.
    pub async fn serve_streams<R, W>(self, input: R, output: W) -> io::Result<()>
    where
        R: AsyncRead + Unpin,
        W: AsyncWrite + Unpin + Send + 'static,
    {
        let serving = self.settings.server.serve();
        let served = connection::serve(self.settings, input, Box::new(output)).await;
        serving.finish().await;
        served
    }
}

/// One of the real standard streams, while the process's own leads elsewhere.
struct Diverted {
    real: FileDescriptor,
    stream: StdioDescriptor,
}

impl Diverted {
    fn new(stream: StdioDescriptor, to: &impl AsRawFileDescriptor) -> io::Result<Self> {
        let real = FileDescriptor::redirect_stdio(to, stream).map_err(io::Error::other)?;
        Ok(Self { real, stream })
    }

    fn file(&self) -> io::Result<File> {
        self.real.as_file().map_err(io::Error::other)
    }
}

impl Drop for Diverted {
    fn drop(&mut self) {
        // A `print!` with no newline is still in the buffer, and must not follow the last reply.
        let _ = io::stdout().flush();
        let _ = FileDescriptor::redirect_stdio(&self.real, self.stream);
    }
}
