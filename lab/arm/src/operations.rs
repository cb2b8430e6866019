//! Asynchronous operations. A write takes effect when it is accepted, and a delete when it ends.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    time::{Duration, Instant},
};

use jiff::Timestamp;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::{
    Fault,
    activity::{Status, Write},
    cloud::Cloud,
    error::{ArmError, Result},
    json::Json,
    key::{self, Key},
    kind::Kind,
    message::{Reply, Request},
    store::State,
};

const USUAL: Duration = Duration::from_millis(10);
const SLOW: Duration = Duration::from_secs(1);
/// The longest that a poll is held, so that clients that do not pause do not spin.
const HOLD: Duration = Duration::from_millis(100);
const REMEMBERED: usize = 50_000;

/// What remains to be done when an operation ends.
#[derive(Default)]
pub struct Work {
    /// Resources that are Creating or Updating until then.
    pub settles: Vec<Key>,
    /// The child through which a network resource was written.
    pub child: Option<Key>,
    /// Resources that are Deleting until then.
    pub removes: Vec<Key>,
    pub removes_group: Option<Key>,
    /// Machines whose bootstrap decides the outcome.
    pub boots: Vec<Key>,
    /// Other resources whose etags move at the end.
    pub touches: Vec<Key>,
    pub failure: Option<ArmError>,
    pub output: Option<Value>,
}

impl Work {
    pub fn on(key: &Key) -> Self {
        Self {
            settles: vec![key.clone()],
            ..Self::default()
        }
    }

    pub fn removing(key: Key) -> Self {
        Self {
            removes: vec![key],
            ..Self::default()
        }
    }
}

struct Operation {
    write: Write,
    started: Timestamp,
    due: Instant,
    /// How many of `work.boots` are known to have ended.
    booted: usize,
    work: Work,
    end: Option<(Timestamp, Status)>,
}

pub enum Timer {
    Operation(Uuid),
    /// A spare instance, told from a later namesake by its guid.
    Spare(Key, Uuid),
}

#[derive(Default)]
pub struct Operations {
    all: HashMap<Uuid, Operation>,
    ended: VecDeque<Uuid>,
    /// Past their time. One stays here for as long as its machines boot.
    finishing: Vec<Uuid>,
    timers: BTreeMap<(Instant, u64), Timer>,
    timers_set: u64,
}

impl Operations {
    pub fn schedule(&mut self, due: Instant, timer: Timer) {
        self.timers_set += 1;
        self.timers.insert((due, self.timers_set), timer);
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.timers.keys().next().map(|(due, _)| *due)
    }

    /// Until when to hold a poll of the operation `name`, if it is still running.
    pub fn hold_until(&self, name: &str, now: Instant) -> Option<Instant> {
        let operation = self.all.get(&name.parse().ok()?)?;
        match operation.end {
            Some(_) => None,
            None if operation.due > now => Some(operation.due.min(now + HOLD)),
            None => Some(now + HOLD),
        }
    }
}

impl Cloud {
    /// Starts an operation, and answers with where to poll it.
    pub fn begin(&mut self, request: &Request, status: u16, mut work: Work) -> Reply {
        self.spoil(request, &mut work);
        let name = Uuid::new_v4();
        let write = Write::of(request);
        for key in work.settles.iter().chain(&work.removes) {
            let Some(resource) = self.store.get(key) else {
                continue;
            };
            let network = resource.kind.is_network();
            let state = match resource.operation {
                _ if resource.state == State::Deleting => State::Deleting,
                None if !network && resource.kind != Kind::Disk => State::Creating,
                _ => State::Updating,
            };
            if let Some(running) = resource.operation.filter(|_| network) {
                self.supersede(running, name);
            }
            self.store.update(key, |resource| {
                resource.operation = Some(name);
                resource.written_child = work.child.clone();
                resource.state = state;
            });
        }
        for key in &work.removes {
            self.store.update(key, |gone| gone.state = State::Deleting);
        }

        let (origin, subscription) = (&request.origin, key::subscription(&request.path));
        let version = request.api_version();
        let url = |route: &str| {
            format!("{origin}/subscriptions/{subscription}/{route}/{name}?api-version={version}")
        };
        let mut reply = self.pace(Reply::empty(status));
        if work.removes_group.is_some() {
            reply = reply.with_header("location", url("operationresults"));
        } else {
            let location = self.location_of(&request.path);
            let scope = format!("providers/{}/locations/{location}", write.provider());
            reply = reply.with_header("azure-asyncoperation", url(&format!("{scope}/operations")));
            if status == 202 {
                reply = reply.with_header("location", url(&format!("{scope}/operationResults")));
            }
        }

        let slow = self.has(Fault::SlowOperations);
        let due = self.now + if slow { SLOW } else { USUAL };
        self.activity.record(write.clone(), Status::Accepted);
        self.operations.schedule(due, Timer::Operation(name));
        let operation = Operation {
            write,
            started: Timestamp::now(),
            due,
            booted: 0,
            work,
            end: None,
        };
        self.operations.all.insert(name, operation);
        reply
    }

    fn location_of(&self, id: &str) -> &str {
        let resource = self.store.get(&Key::new(id).top_level());
        resource.map_or("global", |resource| resource.doc.text("location"))
    }

    /// Newer SDKs ignore a Retry-After of zero and wait seconds, unless given milliseconds.
    fn pace(&self, reply: Reply) -> Reply {
        if self.has(Fault::SlowOperations) {
            return reply.with_header("retry-after", SLOW.as_secs());
        }
        reply
            .with_header("retry-after", 0)
            .with_header("retry-after-ms", USUAL.as_millis())
    }

    /// A write of a network resource cancels a running write of it, or of one of its children.
    fn supersede(&mut self, running: Uuid, by: Uuid) {
        let overtaken = self.operations.all.get(&running);
        if overtaken.is_some_and(|overtaken| overtaken.work.removes.is_empty()) {
            let detail =
                format!("Operation {running} was canceled and superseded by operation {by}.");
            let error = ArmError::new(409, "Canceled", "Operation was canceled.")
                .with_detail("CanceledAndSupersededDueToAnotherOperation", &detail);
            self.end(running, Status::Canceled(error));
        }
    }

    /// Lets time pass.
    pub fn advance(&mut self, now: Instant) {
        self.now = self.now.max(now);
        while let Some(next) = self.operations.timers.first_entry() {
            if next.key().0 > self.now {
                break;
            }
            match next.remove() {
                Timer::Operation(name) => self.operations.finishing.push(name),
                Timer::Spare(key, guid) => {
                    if self.store.get(&key).is_some_and(|spare| spare.guid == guid) {
                        self.erase(&key);
                    }
                }
            }
        }
        for name in std::mem::take(&mut self.operations.finishing) {
            if !self.try_finish(name) {
                self.operations.finishing.push(name);
            }
        }
        self.commit();
    }

    fn try_finish(&mut self, name: Uuid) -> bool {
        let running = self.operations.all.get_mut(&name);
        let Some(operation) = running.filter(|operation| operation.end.is_none()) else {
            return true;
        };
        while let Some(machine) = operation.work.boots.get(operation.booted) {
            let guest = self.store.get(machine).and_then(|vm| vm.guest.as_ref());
            if guest.is_some_and(|guest| guest.boot.is_none()) {
                return false;
            }
            operation.booted += 1;
        }
        self.store.writer.clone_from(&operation.write.caller);
        let output = operation.work.output.take();
        let work = std::mem::take(&mut operation.work);
        operation.work.output = output;
        let status = match self.complete(name, work) {
            Ok(()) => Status::Succeeded,
            Err(error) => Status::Failed(error),
        };
        self.store.writer.clear();
        self.end(name, status);
        true
    }

    fn complete(&mut self, name: Uuid, work: Work) -> Result<()> {
        for key in &work.removes {
            if self
                .store
                .get(key)
                .is_some_and(|gone| gone.state == State::Deleting)
            {
                self.erase(key);
            }
        }
        work.touches.iter().for_each(|key| self.store.touch(key));
        let failed_boot = || work.boots.iter().find_map(|vm| self.boot_failure(vm));
        let failure = work.failure.or_else(failed_boot);
        for key in &work.settles {
            // Each new instance has an outcome of its own.
            let failed = match self.store.get(key) {
                Some(resource) if resource.guest.is_some() && !work.boots.is_empty() => {
                    self.boot_failure(key).is_some()
                }
                _ => failure.is_some(),
            };
            self.store.update(key, |resource| match resource.state {
                State::Deleting => {}
                _ if failed => resource.state = State::Failed,
                _ if resource.operation == Some(name) => {
                    let is_new_vm = resource.kind == Kind::Vm && resource.state == State::Creating;
                    resource.version += u64::from(resource.kind.is_network() || is_new_vm);
                    resource.state = State::Succeeded;
                }
                _ => {}
            });
        }
        if let Some(group) = &work.removes_group {
            self.erase_group(group)?;
        }
        failure.map_or(Ok(()), Err)
    }

    fn end(&mut self, name: Uuid, status: Status) {
        let operations = &mut self.operations;
        let running = operations.all.get_mut(&name);
        let Some(operation) = running.filter(|operation| operation.end.is_none()) else {
            return;
        };
        operation.end = Some((Timestamp::now(), status.clone()));
        if let Some(error) = status.error() {
            self.calls.fail(operation.write.correlation, error);
        }
        self.activity.record(operation.write.clone(), status);
        operations.ended.push_back(name);
        if operations.ended.len() > REMEMBERED
            && let Some(oldest) = operations.ended.pop_front()
        {
            operations.all.remove(&oldest);
        }
    }

    fn operation(&self, name: &str) -> Result<&Operation> {
        let operation = name
            .parse()
            .ok()
            .and_then(|id| self.operations.all.get(&id));
        operation
            .ok_or_else(|| ArmError::new(404, "NotFound", format!("Operation {name} not found.")))
    }

    /// The target of `Azure-AsyncOperation`, which answers 200 even for a failure.
    pub fn operation_status(&self, name: &str) -> Result<Reply> {
        let operation = self.operation(name)?;
        let started = operation.started.to_string();
        let mut body = json!({"name": name, "startTime": started, "status": "InProgress"});
        let Some((ended, status)) = &operation.end else {
            return Ok(self.pace(Reply::ok(body)));
        };
        body.set("status", status.name());
        body.set("endTime", ended.to_string());
        if let Some(error) = status.error() {
            body.set("error", error.to_json());
        } else if let Some(output) = &operation.work.output {
            body.set("properties/output", output.clone());
        }
        Ok(Reply::ok(body))
    }

    /// The target of `Location`.
    pub fn operation_result(&self, request: &Request, name: &str) -> Result<Reply> {
        let operation = self.operation(name)?;
        let Some((_, status)) = &operation.end else {
            let version = request.api_version();
            let again = format!("{}{}?api-version={version}", request.origin, request.path);
            return Ok(self.pace(Reply::empty(202)).with_header("location", again));
        };
        match (status.error(), &operation.work.output) {
            (Some(error), _) => Err(error.clone()),
            (None, Some(output)) => Ok(Reply::ok(output.clone())),
            (None, None) => Ok(Reply::empty(200)),
        }
    }
}
