//! Starts processes that cannot outlive this one.
//!
//! Linux sends the parent-death signal when the *thread* that forked ends, so every child is
//! forked by one thread that never does.

use std::io;
use std::sync::{LazyLock, mpsc};

use rustix::io::Errno;
use rustix::process::{Signal, getpid, getppid, set_parent_process_death_signal};
use tokio::process::{Child, Command};
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use super::PrivateNetwork;

type Order = (Command, Handle, oneshot::Sender<io::Result<Child>>);

static ORDERS: LazyLock<mpsc::Sender<Order>> = LazyLock::new(|| {
    let (sender, orders) = mpsc::channel::<Order>();
    std::thread::spawn(move || {
        for (mut command, runtime, reply) in orders {
            let _inside = runtime.enter();
            reply.send(command.spawn()).ok();
        }
    });
    sender
});

#[expect(
    unsafe_code,
    reason = "the namespaces and the signal can only be set between fork and exec"
)]
pub async fn spawn(
    mut command: Command,
    network: Option<PrivateNetwork>,
    host_name: Option<String>,
) -> io::Result<Child> {
    let parent = getpid();
    // SAFETY: the closure makes only system calls, and neither allocates nor takes a lock.
    unsafe {
        command.pre_exec(move || {
            network.iter().try_for_each(PrivateNetwork::enter)?;
            if let Some(name) = &host_name
                && (libc::unshare(libc::CLONE_NEWUSER | libc::CLONE_NEWUTS) != 0
                    || libc::sethostname(name.as_ptr().cast(), name.len()) != 0)
            {
                return Err(io::Error::last_os_error());
            }
            set_parent_process_death_signal(Some(Signal::KILL))?;
            // The parent may have died before the signal was set.
            if getppid() != Some(parent) {
                return Err(io::ErrorKind::BrokenPipe.into());
            }
            Ok(())
        });
    }
    // In its own process group a child does not get Ctrl-C, so it still runs during cleanup.
    command.process_group(0).kill_on_drop(true);
    order(command).await
}

/// Does `work` in a fork that then ends. `work` must neither allocate nor take a lock.
#[expect(unsafe_code, reason = "the work is done between fork and exec")]
pub(super) async fn in_a_fork(
    work: impl Fn() -> io::Result<()> + Send + Sync + 'static,
) -> io::Result<()> {
    // An error is the only way to end the fork without running a program.
    const DONE: Errno = Errno::CANCELED;
    let mut command = Command::new("/");
    // SAFETY: the callers in this module's parent make only system calls.
    unsafe { command.pre_exec(move || work().and(Err(DONE.into()))) };
    match order(command).await {
        Err(error) if Errno::from_io_error(&error) != Some(DONE) => Err(error),
        _ => Ok(()),
    }
}

async fn order(command: Command) -> io::Result<Child> {
    let (reply, child) = oneshot::channel();
    ORDERS.send((command, Handle::current(), reply)).ok();
    child.await.map_err(io::Error::other)?
}
