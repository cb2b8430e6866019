//! Starts processes that cannot outlive this one.
//!
//! Linux sends the parent-death signal when the *thread* that forked ends, so every child is
//! forked by one thread that never does.

use std::io;
use std::sync::{LazyLock, mpsc};

use rustix::process::{Signal, getpid, getppid, set_parent_process_death_signal};
use tokio::process::{Child, Command};
use tokio::runtime::Handle;
use tokio::sync::oneshot;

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
    reason = "the signal can only be set between fork and exec"
)]
pub async fn spawn(mut command: Command) -> io::Result<Child> {
    let parent = getpid();
    // SAFETY: the closure makes two system calls, and neither allocates nor takes a lock.
    unsafe {
        command.pre_exec(move || {
            set_parent_process_death_signal(Some(Signal::KILL))?;
            // The parent may have died before the signal was set.
            if getppid() != Some(parent) {
                return Err(io::ErrorKind::BrokenPipe.into());
            }
            Ok(())
        });
    }
    // In a group of its own, a child misses the terminal's Ctrl-C and can serve the cleanup.
    command.process_group(0).kill_on_drop(true);
    let (reply, child) = oneshot::channel();
    ORDERS.send((command, Handle::current(), reply)).ok();
    child.await.map_err(io::Error::other)?
}
