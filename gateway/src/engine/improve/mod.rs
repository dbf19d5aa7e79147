//! From the binder's plan to one that runs: as much as is safe goes to the sources, and little comes back.
//!
//! The passes are ours, and not DataFusion's, for two reasons. They need PostgreSQL's types and collations, which its
//! plans do not have. And several of its rules give wrong answers: they compute `10 / n` before the filter `n <> 0`,
//! move a sort below an OFFSET, or lift a correlated filter past a window.

mod decorrelate;
mod divide;
mod filters;
mod fold;
mod joins;
mod keep;
mod partial;
mod prune;
mod push;
mod ship;
mod sink;

use fedgate_api::Result;

pub use fold::{may_go_remote, remote_form};
pub use ship::MOST_KEYS;

use super::plan::{Columns, Node, Planner};

impl Planner<'_> {
    pub fn improve(&mut self, root: Node, outputs: &Columns) -> Result<Node> {
        let mut root = self.place_filters(root, Vec::new())?;
        prune::prune(&mut root, &mut outputs.clone());
        self.push_down(&mut root, false)?;
        prune::prune(&mut root, &mut outputs.clone());
        self.keep_repeated_inputs(&mut root, false);
        self.plan_shipments(&mut root, false, false);
        self.plan_divisions(&mut root, false);
        Ok(root)
    }
}

/// Removes and returns the items that pass the test.
fn extract<T>(items: &mut Vec<T>, test: impl Fn(&T) -> bool) -> Vec<T> {
    items.extract_if(.., |item| test(item)).collect()
}
