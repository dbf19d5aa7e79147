//! CONFLICT_ACTION, exceptions, and skipping a transaction.
