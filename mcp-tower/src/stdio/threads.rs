//! Reads and writes the real standard streams, each on a thread of its own.
//!
//! tokio's files would not do. Its runtime cannot end while one of them is blocked, and they fail on a stream that the
//! launcher has left non-blocking. That flag is shared with the launcher, which may set it at any time, so it is left alone.

use std::fs::File;
use std::io::{self, Read, Write};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::thread;

use bytes::Bytes;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::{mpsc, oneshot};

const MAX_READ: usize = 64 * 1024;
const MAX_WRITE: usize = 1024 * 1024;

pub(super) struct ThreadReader {
    chunks: mpsc::Receiver<io::Result<Bytes>>,
    unread: Bytes,
}

impl ThreadReader {
    pub(super) fn spawn(file: File) -> io::Result<Self> {
        let (sender, chunks) = mpsc::channel(1);
        thread::Builder::new().name("mcp-stdin".into()).spawn(move || {
            let (file, mut buffer) = (Blocking(file), vec![0; MAX_READ]);
            loop {
                let chunk = file
                    .when_ready(Interest::Read, |mut file| file.read(&mut buffer))
                    .map(|count| Bytes::copy_from_slice(&buffer[..count]));
                let has_more = chunk.as_ref().is_ok_and(|chunk| !chunk.is_empty());
                if sender.blocking_send(chunk).is_err() || !has_more {
                    return;
                }
            }
        })?;
        Ok(Self {
            chunks,
            unread: Bytes::new(),
        })
    }
}

impl AsyncRead for ThreadReader {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        if self.unread.is_empty() {
            self.unread = ready!(self.chunks.poll_recv(cx)).transpose()?.unwrap_or_default();
        }
        let count = self.unread.len().min(buffer.remaining());
        buffer.put_slice(&self.unread.split_to(count));
        Poll::Ready(Ok(()))
    }
}

/// A write returns once the thread has its bytes. The next write, or a flush, waits for it and gives its error.
pub(super) struct ThreadWriter {
    chunks: mpsc::UnboundedSender<(Vec<u8>, oneshot::Sender<io::Result<()>>)>,
    written: Option<oneshot::Receiver<io::Result<()>>>,
}

impl ThreadWriter {
    pub(super) fn spawn(file: File) -> io::Result<Self> {
        let (chunks, mut receiver) = mpsc::unbounded_channel();
        let writer = Self { chunks, written: None };
        thread::Builder::new().name("mcp-stdout".into()).spawn(move || {
            let mut file = Blocking(file);
            while let Some((chunk, written)) = receiver.blocking_recv() {
                let _ = written.send(file.write_all(&chunk));
            }
        })?;
        Ok(writer)
    }
}

impl AsyncWrite for ThreadWriter {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        ready!(self.as_mut().poll_flush(cx))?;
        let chunk = &bytes[..bytes.len().min(MAX_WRITE)];
        let (sender, written) = oneshot::channel();
        self.chunks.send((chunk.to_vec(), sender)).map_err(io::Error::other)?;
        self.written = Some(written);
        Poll::Ready(Ok(chunk.len()))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Some(written) = &mut self.written else {
            return Poll::Ready(Ok(()));
        };
        let result = ready!(Pin::new(written).poll(cx));
        self.written = None;
        Poll::Ready(result.map_err(io::Error::other)?)
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_flush(cx)
    }
}

/// A file whose reads and writes wait, even if it is non-blocking.
struct Blocking(File);

#[derive(Clone, Copy)]
enum Interest {
    Read,
    Write,
}

impl Blocking {
    fn when_ready(&self, interest: Interest, mut attempt: impl FnMut(&File) -> io::Result<usize>) -> io::Result<usize> {
        loop {
            let error = match attempt(&self.0) {
                Ok(count) => return Ok(count),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => wait(&self.0, interest).err(),
                Err(error) => Some(error),
            };
            if let Some(error) = error.filter(|error| error.kind() != io::ErrorKind::Interrupted) {
                return Err(error);
            }
        }
    }
}

impl Write for Blocking {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.when_ready(Interest::Write, |mut file| file.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

#[cfg(unix)]
fn wait(file: &File, interest: Interest) -> io::Result<()> {
    use std::os::fd::AsRawFd;

    use filedescriptor::{Error, POLLIN, POLLOUT, poll, pollfd};

    let events = match interest {
        Interest::Read => POLLIN,
        Interest::Write => POLLOUT,
    };
    let fd = file.as_raw_fd();
    match poll(&mut [pollfd { fd, events, revents: 0 }], None) {
        Ok(_) => Ok(()),
        Err(Error::Poll(error) | Error::Io(error)) => Err(error),
        Err(error) => Err(io::Error::other(error)),
    }
}

/// Only Unix can wait for a file.
#[cfg(not(unix))]
fn wait(_: &File, _: Interest) -> io::Result<()> {
    Err(io::ErrorKind::WouldBlock.into())
}
