//! The kernel's queue in front of one drive: its limits, and its scheduler.

use std::{collections::VecDeque, time::Duration};

use super::{Command, QueueSettings, Scheduler, deadline::Deadline};

pub struct Queue {
    /// The reads that no scheduler has seen yet, in order of arrival.
    line: VecDeque<Command>,
    /// How many of `nr_requests` are unused. A read keeps its request until it has ended.
    free_requests: u32,
    /// How many more commands the drive would take.
    free_depth: u32,
    deadline: Option<Deadline>,
}

impl Queue {
    pub fn new(settings: &QueueSettings) -> Self {
        Self {
            line: VecDeque::new(),
            free_requests: settings.nr_requests.unwrap_or(2 * settings.queue_depth.max(32)),
            free_depth: settings.queue_depth,
            deadline: (settings.scheduler == Scheduler::MqDeadline)
                .then(|| Deadline::new(settings)),
        }
    }

    pub fn insert(&mut self, now: Duration, command: Command) {
        self.line.push_back(command);
        self.schedule(now);
    }

    /// The next read for the drive, if that has room.
    pub fn dispatch(&mut self, now: Duration) -> Option<Command> {
        let left = self.free_depth.checked_sub(1)?;
        let command = match &mut self.deadline {
            Some(deadline) => deadline.dispatch(now)?,
            None => admit(&mut self.line, &mut self.free_requests)?,
        };
        self.free_depth = left;
        Some(command)
    }

    pub fn finish(&mut self, now: Duration, command: &Command) {
        self.free_requests += 1;
        self.free_depth += 1;
        if let Some(deadline) = &mut self.deadline {
            deadline.finish(command.priority);
        }
        self.schedule(now);
    }

    /// Shows the scheduler as many reads as can have a request.
    fn schedule(&mut self, now: Duration) {
        while let Some(deadline) = &mut self.deadline
            && let Some(command) = admit(&mut self.line, &mut self.free_requests)
        {
            deadline.insert(now, command);
        }
    }
}

/// Gives a request to the first read in line.
fn admit(line: &mut VecDeque<Command>, free_requests: &mut u32) -> Option<Command> {
    let left = free_requests.checked_sub(1)?;
    let command = line.pop_front()?;
    *free_requests = left;
    Some(command)
}
