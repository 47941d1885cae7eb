//! The kernel's queue in front of one drive: its limited number of requests, and its scheduler.

use std::{collections::VecDeque, time::Duration};

use super::{Command, Scheduler, Settings, deadline::Deadline};

pub struct Queue {
    /// The reads that no scheduler has seen yet, in order of arrival.
    line: VecDeque<Command>,
    /// How many of `nr_requests` are unused. A read keeps its request until it has ended.
    free_requests: u32,
    deadline: Option<Deadline>,
}

impl Queue {
    pub fn new(settings: &Settings) -> Self {
        Self {
            line: VecDeque::new(),
            free_requests: settings.nr_requests.unwrap_or(2 * settings.queue_depth.max(32)),
            deadline: (settings.scheduler == Scheduler::MqDeadline)
                .then(|| Deadline::new(settings)),
        }
    }

    pub fn insert(&mut self, now: Duration, command: Command) {
        self.line.push_back(command);
        self.schedule(now);
    }

    /// The next read for a drive that has room.
    pub fn dispatch(&mut self, now: Duration) -> Option<Command> {
        match &mut self.deadline {
            Some(deadline) => deadline.dispatch(now),
            None => self.admit(),
        }
    }

    pub fn finish(&mut self, now: Duration, command: &Command) {
        self.free_requests += 1;
        if let Some(deadline) = &mut self.deadline {
            deadline.finish(command.priority);
        }
        self.schedule(now);
    }

    /// Gives a request to the first read in line.
    fn admit(&mut self) -> Option<Command> {
        let left = self.free_requests.checked_sub(1)?;
        let command = self.line.pop_front()?;
        self.free_requests = left;
        Some(command)
    }

    /// Shows the scheduler the first read in line. Each event lets in one at most.
    fn schedule(&mut self, now: Duration) {
        if self.deadline.is_some()
            && let Some(command) = self.admit()
            && let Some(deadline) = &mut self.deadline
        {
            deadline.insert(now, command);
        }
    }
}
