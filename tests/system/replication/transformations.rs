//! Subscriptions that compute columns and filter rows.
