//! Notices a peer that has vanished without closing its connection.
//!
//! Keepalives do that only while nothing is being sent; otherwise the kernel tries for 15 minutes. `TCP_USER_TIMEOUT`
//! would shorten that, but it also drops a live peer that has merely stopped reading. So [`silence`] reads the kernel's
//! counters, which tell the two apart.

use std::io;
use std::os::fd::RawFd;
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};
use tokio::net::TcpStream;

const POLL: Duration = Duration::from_secs(1);
/// Unread input keeps a socket ready, so there is no event to wait for.
const HANG_UP_POLL: Duration = Duration::from_millis(20);

/// Probes that give up on a quiet peer after about the timeout that they were made for.
pub struct Keepalive {
    pub idle_seconds: u64,
    pub interval_seconds: u64,
    pub count: u32,
}

impl Keepalive {
    pub fn within(timeout: Duration) -> Self {
        let seconds = timeout.as_secs();
        Self { idle_seconds: (seconds / 2).max(1), interval_seconds: (seconds / 6).max(1), count: 3 }
    }
}

/// Turns keepalives on and Nagle's delay off.
pub fn configure(socket: &TcpStream, timeout: Duration) -> io::Result<()> {
    let Keepalive { idle_seconds, interval_seconds, count } = Keepalive::within(timeout);
    let keepalive = TcpKeepalive::new()
        .with_time(Duration::from_secs(idle_seconds))
        .with_interval(Duration::from_secs(interval_seconds))
        .with_retries(count);
    socket.set_nodelay(true)?;
    SockRef::from(socket).set_tcp_keepalive(&keepalive)
}

/// Waits until the peer has acknowledged nothing for `timeout`, though it was asked to more than once. It takes the
/// bare descriptor because reading and writing go on meanwhile, and borrow the socket.
pub async fn silence(socket: RawFd, timeout: Duration) -> io::Error {
    let millis = |count: u32| Duration::from_millis(count.into());
    loop {
        tokio::time::sleep(POLL).await;
        let info = match counters(socket) {
            Ok(info) => info,
            Err(cause) => return cause,
        };
        // Each wait for an acknowledgement is twice the last, so the current one is about as long as all before it.
        let resending = Duration::from_micros(info.tcpi_rto.into()) + millis(info.tcpi_last_data_sent);
        let unheard = millis(info.tcpi_last_ack_recv);
        if (info.tcpi_retransmits > 1 && resending >= timeout) || (info.tcpi_probes > 1 && unheard >= timeout) {
            return io::Error::new(io::ErrorKind::TimedOut, format!("no answer for {} s", timeout.as_secs()));
        }
    }
}

/// Waits until the peer has closed its side, though what it sent before that is unread.
pub async fn hang_up(socket: RawFd) -> io::Error {
    const ESTABLISHED: u8 = 1;
    loop {
        tokio::time::sleep(HANG_UP_POLL).await;
        match counters(socket) {
            Ok(info) if info.tcpi_state == ESTABLISHED => {}
            Ok(_) => return io::Error::other("it closed the connection"),
            Err(cause) => return cause,
        }
    }
}

#[expect(unsafe_code, reason = "socket2 does not offer TCP_INFO")]
fn counters(socket: RawFd) -> io::Result<libc::tcp_info> {
    let mut length = size_of::<libc::tcp_info>() as libc::socklen_t;
    // SAFETY: the structure is all integers, so zeros are valid, and the kernel writes at most `length` bytes to it.
    unsafe {
        let mut info: libc::tcp_info = std::mem::zeroed();
        let place = (&raw mut info).cast();
        match libc::getsockopt(socket, libc::IPPROTO_TCP, libc::TCP_INFO, place, &mut length) {
            0 => Ok(info),
            _ => Err(io::Error::last_os_error()),
        }
    }
}
