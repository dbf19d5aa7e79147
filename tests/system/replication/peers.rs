//! Queues in both directions.
