//! Picks the scans that several connections may share.

use fedgate_api::{Select, Source};

use crate::engine::plan::{Node, Planner, Size, Step};
use crate::sources;

/// A scan is divided if it gives this many rows, and this share of its table's. For fewer, the source's own parallel
/// plan or an index does better.
const LARGE: (f64, f64) = (250_000.0, 0.2);

impl Planner<'_> {
    /// Only a node that is [drained](crate::engine::plan::Remote::drained) gets more than one of a source's processes.
    /// Otherwise a slow client or a cursor could pin them.
    pub(super) fn plan_divisions(&self, node: &mut Node, drained: bool) {
        let Size { rows, known, read } = node.size;
        if let Step::Remote(remote) = &mut node.step {
            let is_large = known && rows >= LARGE.0.max(LARGE.1 * read) && is_row_by_row(&remote.query.select);
            let divides = drained && is_large && !self.context.branches.has(remote.server.id);
            let wrapper = sources::wrapper(&remote.server.wrapper).ok().filter(|_| divides);
            remote.readers = wrapper.map_or(1, |wrapper| wrapper.scan_connections(&remote.server.options));
            remote.drained = drained;
        }
        for (index, input) in node.inputs.iter_mut().enumerate() {
            let drained = match &node.step {
                Step::Aggregate(..) | Step::Sort(_) | Step::Kept { .. } => true,
                Step::Window(calls) => {
                    calls[0].1.over.as_ref().is_some_and(|over| !over.partition.is_empty() || !over.order.is_empty())
                }
                Step::Join(join) => drained || join.held == index,
                Step::Filter(_) | Step::Compute(_) | Step::Union(_) => drained,
                _ => false,
            };
            self.plan_divisions(input, drained);
        }
    }
}

/// Whether each of its rows comes from one row of one table, regardless of the others.
fn is_row_by_row(select: &Select) -> bool {
    let Select { outputs, from: Some(Source::Table(..)), filters, groups: None, order, offset: 0, limit: None, .. } =
        select
    else {
        return false;
    };
    let reads_more = |term: &fedgate_api::Term| term.calls().next().is_some() || super::fold::has_subquery(term);
    order.is_empty() && !outputs.iter().chain(filters).any(reads_more)
}
