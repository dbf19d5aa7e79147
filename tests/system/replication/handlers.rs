//! Changes that go to a procedure or a history table.
