//! Finds matches by POSIX's rules.
//!
//! The regex crate takes the first alternative that fits, where PostgreSQL takes the longest or the shortest match, for
//! the whole and then for each part from the left. The two agree on where a match starts, and on everything if the
//! expression only repeats single characters, all with one preference. For other expressions the crate finds the start,
//! and the rest is worked out here from the sets of places that each part can reach.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::ops::Range;

use fedgate_api::Result;
use regex::Regex;

use super::syntax::{Flags, Node, Preference, parse};
use crate::compute::checkpoint;
use crate::engine::ops::letters::Letters;
use crate::engine::refusal;

type Places = BTreeSet<usize>;

pub struct Matcher {
    root: Node,
    /// The expression without its lookaheads and lookbehinds.
    regex: Regex,
    traits: Traits,
    pub groups: usize,
    pub flags: Flags,
}

/// What occurs in an expression.
#[derive(Clone, Copy, Default)]
struct Traits {
    /// That of its first part that has one.
    preference: Option<Preference>,
    mixed: bool,
    captures: bool,
    looks: bool,
    /// An alternation, or a repetition of more than one character.
    branches: bool,
}

impl Traits {
    fn of(node: &Node) -> Self {
        let all = |start: Self, nodes: &[Node]| nodes.iter().map(Self::of).fold(start, Self::then);
        let none = Self::default();
        match node {
            Node::Class(_) | Node::Anchor { .. } => none,
            Node::Look { .. } => Self { looks: true, ..none },
            Node::Capture(_, node) => Self { captures: true, ..Self::of(node) },
            Node::Sequence(nodes) => all(none, nodes),
            Node::Choice(nodes) => all(Self { preference: Some(Preference::Longest), branches: true, ..none }, nodes),
            Node::Repeat { node, preference, .. } => {
                Self { preference: *preference, branches: !matches!(**node, Node::Class(_)), ..none }
                    .then(Self::of(node))
            }
        }
    }

    fn then(self, next: Self) -> Self {
        Self {
            preference: self.preference.or(next.preference),
            mixed: self.mixed || next.mixed || self.preference.zip(next.preference).is_some_and(|(a, b)| a != b),
            captures: self.captures || next.captures,
            looks: self.looks || next.looks,
            branches: self.branches || next.branches,
        }
    }

    fn is_simple(self) -> bool {
        !(self.mixed || self.looks || self.branches)
    }
}

fn translate(node: &Node, out: &mut String) -> std::fmt::Result {
    let mut enclose = |open: &str, nodes: &[Node], separator: &str| {
        for (index, node) in nodes.iter().enumerate() {
            out.push_str(if index == 0 { open } else { separator });
            translate(node, out)?;
        }
        out.write_str(if nodes.is_empty() { "(?:)" } else { ")" })
    };
    match node {
        Node::Class(class) if class.ranges().is_empty() => out.write_str("[a&&b]"),
        Node::Class(class) => {
            out.push('[');
            class.iter().try_for_each(|range| {
                write!(out, r"\x{{{:x}}}-\x{{{:x}}}", range.start() as u32, range.end() as u32)
            })?;
            out.write_str("]")
        }
        Node::Anchor { start, lines } => {
            write!(out, "(?{}:{})", if *lines { "m" } else { "" }, if *start { '^' } else { '$' })
        }
        Node::Look { .. } => Ok(()),
        Node::Capture(number, node) => enclose(&format!("(?<g{number}>"), std::slice::from_ref(node), ""),
        Node::Sequence(nodes) => enclose("(?:", nodes, ""),
        Node::Choice(nodes) => enclose("(?:", nodes, "|"),
        Node::Repeat { node, min, max, preference } => {
            translate(node, out)?;
            let lazy = if *preference == Some(Preference::Shortest) { "?" } else { "" };
            write!(out, "{{{min},{}}}{lazy}", max.map(|max| max.to_string()).unwrap_or_default())
        }
    }
}

impl Matcher {
    pub fn new(pattern: &str, flags: Flags, letters: &Letters) -> Result<Self> {
        let ((root, groups), mut text) = (parse(pattern, flags, letters)?, String::new());
        let regex = translate(&root, &mut text).ok().and_then(|()| Regex::new(&text).ok());
        let regex = regex.ok_or_else(|| refusal("a regular expression of this size"))?;
        Ok(Self { traits: Traits::of(&root), root, regex, groups, flags })
    }

    pub fn is_match(&self, text: &str) -> Result<bool> {
        if self.traits.looks { Ok(self.find(text, 0)?.is_some()) } else { Ok(self.regex.is_match(text)) }
    }

    fn find(&self, text: &str, mut from: usize) -> Result<Option<Range<usize>>> {
        while from <= text.len()
            && let Some(found) = self.regex.find_at(text, from)
        {
            checkpoint()?;
            if self.traits.is_simple() {
                return Ok(Some(found.range()));
            }
            let ends = Walk::whole(text, true).reach(&self.root, [found.start()].into())?;
            if let Some(end) = preferred(ends.into_iter(), self.traits.preference) {
                return Ok(Some(found.start()..end));
            }
            from = after(text, found.start());
        }
        Ok(None)
    }

    /// The matches from the byte `from` on. After an empty one the search moves on by a character.
    pub fn matches<'a>(&'a self, text: &'a str, mut from: usize) -> impl Iterator<Item = Result<Range<usize>>> + 'a {
        std::iter::from_fn(move || {
            let found = self.find(text, from).transpose()?;
            from = found
                .as_ref()
                .map_or(usize::MAX, |span| if span.is_empty() { after(text, span.end) } else { span.end });
            Some(found)
        })
    }

    /// The match itself, then what each group took of it.
    pub fn parts(&self, text: &str, found: Range<usize>) -> Result<Vec<Option<Range<usize>>>> {
        let mut parts = vec![None; self.groups + 1];
        parts[0] = Some(found.clone());
        if self.groups > 0
            && self.traits.is_simple()
            && let Some(captures) = self.regex.captures_at(text, found.start)
        {
            for (number, part) in parts.iter_mut().enumerate().skip(1) {
                *part = captures.name(&format!("g{number}")).map(|part| part.range());
            }
        } else {
            divide(&self.root, text, found, &mut parts)?;
        }
        Ok(parts)
    }
}

fn after(text: &str, place: usize) -> usize {
    place + text[place..].chars().next().map_or(1, char::len_utf8)
}

fn preferred(mut places: impl DoubleEndedIterator<Item = usize>, preference: Option<Preference>) -> Option<usize> {
    if preference == Some(Preference::Shortest) { places.next() } else { places.next_back() }
}

/// A direction of reading, within some bytes of a text.
struct Walk<'a> {
    text: &'a str,
    within: Range<usize>,
    forward: bool,
}

impl<'a> Walk<'a> {
    fn whole(text: &'a str, forward: bool) -> Self {
        Self { text, within: 0..text.len(), forward }
    }

    /// Where a match of the node can end if it begins at one of the places.
    fn reach(&self, node: &Node, mut places: Places) -> Result<Places> {
        checkpoint()?;
        let text = self.text;
        match node {
            _ if places.is_empty() => {}
            Node::Class(class) => {
                let step = |place: usize| {
                    let letter = match self.forward {
                        true => text[place..self.within.end].chars().next()?,
                        false => text[self.within.start..place].chars().next_back()?,
                    };
                    let range = class.ranges().get(class.ranges().partition_point(|range| range.end() < letter))?;
                    (range.start() <= letter)
                        .then(|| if self.forward { place + letter.len_utf8() } else { place - letter.len_utf8() })
                };
                places = places.into_iter().filter_map(step).collect();
            }
            Node::Anchor { start, lines } => places.retain(|place| {
                let beyond = if *start { text[..*place].chars().next_back() } else { text[*place..].chars().next() };
                beyond.is_none_or(|letter| *lines && letter == '\n')
            }),
            Node::Look { ahead, negated, node } => {
                for place in std::mem::take(&mut places) {
                    if Self::whole(text, *ahead).reach(node, [place].into())?.is_empty() == *negated {
                        places.insert(place);
                    }
                }
            }
            Node::Capture(_, node) => return self.reach(node, places),
            Node::Sequence(nodes) => return self.through(nodes, places),
            Node::Choice(nodes) => {
                let starts = std::mem::take(&mut places);
                nodes.iter().try_for_each(|node| self.reach(node, starts.clone()).map(|ends| places.extend(ends)))?;
            }
            Node::Repeat { node, min, max, .. } => return self.repeat(node, *min, *max, places),
        }
        Ok(places)
    }

    fn through(&self, nodes: &[Node], places: Places) -> Result<Places> {
        let step = |places, node| self.reach(node, places);
        if self.forward { nodes.iter().try_fold(places, step) } else { nodes.iter().rev().try_fold(places, step) }
    }

    fn repeat(&self, node: &Node, min: u32, max: Option<u32>, places: Places) -> Result<Places> {
        let mut fresh = (0..min).try_fold(places, |places, _| self.reach(node, places))?;
        let mut all = fresh.clone();
        for _ in min..max.unwrap_or(u32::MAX) {
            fresh = self.reach(node, fresh)?;
            fresh.retain(|place| all.insert(*place));
            if fresh.is_empty() {
                break;
            }
        }
        Ok(all)
    }
}

/// Notes what each group takes of `span`, which the node matches.
fn divide(node: &Node, text: &str, span: Range<usize>, parts: &mut [Option<Range<usize>>]) -> Result<()> {
    let [forward, backward] = [true, false].map(|forward| Walk { text, within: span.clone(), forward });
    let cut = |ends: &Places, starts: &Places, preference| {
        preferred(ends.iter().copied().filter(|end| starts.contains(end)), preference).unwrap_or(span.end)
    };
    match node {
        _ if !Traits::of(node).captures => {}
        Node::Class(_) | Node::Anchor { .. } | Node::Look { .. } => {}
        Node::Capture(number, node) => {
            parts[*number] = Some(span.clone());
            divide(node, text, span, parts)?;
        }
        Node::Choice(nodes) => {
            for node in nodes {
                if forward.reach(node, [span.start].into())?.contains(&span.end) {
                    return divide(node, text, span, parts);
                }
            }
        }
        Node::Sequence(nodes) => {
            let (mut rest, mut start) = (&nodes[..], span.start);
            while !rest.is_empty() {
                // Neighbours without groups and of one preference count as one part, up to the next that is not such.
                let so_far = rest.iter().scan(Traits::default(), |traits, node| {
                    *traits = traits.then(Traits::of(node));
                    Some(*traits)
                });
                let run = so_far.take_while(|traits| !traits.captures && !traits.mixed).count();
                let (run, others) = rest.split_at(run);
                let (single, others) = others.split_at(others.len().min(1));
                for (piece, following) in [(run, &rest[run.len()..]), (single, others)] {
                    let preference = piece.iter().find_map(|node| Traits::of(node).preference);
                    let end = cut(
                        &forward.through(piece, [start].into())?,
                        &backward.through(following, [span.end].into())?,
                        preference,
                    );
                    piece.iter().try_for_each(|node| divide(node, text, start..end, parts))?;
                    start = end;
                }
                rest = others;
            }
        }
        // A group keeps what it took in the last round.
        Node::Repeat { node: inner, min: min @ 1.., max, .. } => {
            let earlier = forward.repeat(inner, min - 1, max.map(|max| max - 1), [span.start].into())?;
            let start = cut(&earlier, &backward.reach(inner, [span.end].into())?, Traits::of(node).preference);
            divide(inner, text, start..span.end, parts)?;
        }
        Node::Repeat { node, max, .. } => {
            let (preference, mut round, mut left) = (Traits::of(node).preference, span.start..span.start, *max);
            if span.is_empty()
                && (preference == Some(Preference::Shortest) || forward.reach(node, [span.start].into())?.is_empty())
            {
                return Ok(());
            }
            let mut starts = Places::new();
            while round.end < span.end {
                left = left.map(|left| left.saturating_sub(1));
                if left.is_some() || starts.is_empty() {
                    starts = backward.repeat(node, 0, left, [span.end].into())?;
                }
                let mut ends = forward.reach(node, [round.end].into())?;
                ends.remove(&round.end);
                round = round.end..cut(&ends, &starts, preference);
            }
            divide(node, text, round, parts)?;
        }
    }
    Ok(())
}
