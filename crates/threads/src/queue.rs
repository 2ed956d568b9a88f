//! Work that begins in a set order, a few at a time.

use parking_lot::{Condvar, Mutex};

/// Lets in the holders of tickets 0, 1, 2 and so on, as earlier ones leave.
pub struct Queue {
    /// The tickets below this may come in.
    n_called: Mutex<usize>,
    changed: Condvar,
}

/// Calls the next ticket when it is dropped.
pub struct Turn<'a>(&'a Queue);

impl Queue {
    /// For so many at once.
    pub fn new(width: usize) -> Self {
        Self { n_called: Mutex::new(width), changed: Condvar::new() }
    }

    /// Waits for a ticket to be called. Each earlier one must come too, unless the queue is opened.
    pub fn wait(&self, ticket: usize) -> Turn<'_> {
        self.changed.wait_while(&mut self.n_called.lock(), |n_called| ticket >= *n_called);
        Turn(self)
    }

    /// Lets everyone in.
    pub fn open(&self) {
        self.call(usize::MAX);
    }

    fn call(&self, n_more: usize) {
        let mut n_called = self.n_called.lock();
        *n_called = n_called.saturating_add(n_more);
        self.changed.notify_all();
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.0.call(1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tickets_are_served_in_order_however_they_come() {
        let (queue, served) = (&Queue::new(1), &Mutex::new(Vec::new()));
        std::thread::scope(|scope| {
            for ticket in (0..5).rev() {
                scope.spawn(move || {
                    let _turn = queue.wait(ticket);
                    served.lock().push(ticket);
                });
            }
        });
        assert_eq!(*served.lock(), [0, 1, 2, 3, 4]);
        queue.open();
        queue.wait(99);
    }
}
