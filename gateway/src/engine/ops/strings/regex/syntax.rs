//! Reads PostgreSQL's advanced regular expressions, except for back references and collating elements.

use fedgate_api::{Error, Result, SqlState};
use regex_syntax::hir::{ClassUnicode, ClassUnicodeRange};

use crate::compute::checkpoint;
use crate::engine::ops::letters::Letters;
use crate::engine::refusal;

const MAX_DEPTH: usize = 40;
/// Atoms, with each range of a class counted as one.
const MAX_SIZE: usize = 100_000;
const MAX_COUNT: u32 = 255;

#[derive(Clone, Copy, PartialEq)]
pub enum Preference {
    Longest,
    Shortest,
}

pub enum Node {
    Class(ClassUnicode),
    /// The start or the end of the text, or also of each line.
    Anchor {
        start: bool,
        lines: bool,
    },
    Look {
        ahead: bool,
        negated: bool,
        node: Box<Node>,
    },
    Capture(usize, Box<Node>),
    Sequence(Vec<Node>),
    Choice(Vec<Node>),
    Repeat {
        node: Box<Node>,
        min: u32,
        max: Option<u32>,
        preference: Option<Preference>,
    },
}

#[derive(Clone, Copy, Default)]
pub struct Flags {
    pub global: bool,
    pub ignore_case: bool,
    literal: bool,
    /// `.` and `[^...]` do not match a newline.
    stop_at_lines: bool,
    anchor_at_lines: bool,
}

impl Flags {
    pub fn with(mut self, letters: &str) -> Result<Self> {
        for letter in letters.chars() {
            match letter {
                'g' => self.global = true,
                'i' | 'c' => self.ignore_case = letter == 'i',
                'n' | 'm' | 'p' | 'w' | 's' => {
                    self.stop_at_lines = matches!(letter, 'n' | 'm' | 'p');
                    self.anchor_at_lines = matches!(letter, 'n' | 'm' | 'w');
                }
                'q' => self.literal = true,
                't' => {}
                'b' | 'e' | 'x' => return Err(refusal(format_args!("the regular expression option \"{letter}\""))),
                _ => {
                    let message = format!("invalid regular expression option: \"{letter}\"");
                    return Err(Error::new(SqlState::INVALID_PARAMETER_VALUE, message));
                }
            }
        }
        if self.literal && (self.stop_at_lines || self.anchor_at_lines) {
            return Err(refusal("the regular expression option \"q\" with one for newlines"));
        }
        Ok(self)
    }
}

fn invalid(reason: &str) -> Error {
    Error::new(SqlState::INVALID_REGEX, format!("invalid regular expression: {reason}"))
}

fn unread(what: &str) -> Error {
    refusal(format_args!("a regular expression with {what}"))
}

fn span(first: char, last: char) -> ClassUnicode {
    ClassUnicode::new([ClassUnicodeRange::new(first, last)])
}

/// The expression and the number of its groups.
pub fn parse(pattern: &str, flags: Flags, letters: &Letters) -> Result<(Node, usize)> {
    let mut parser = Parser { rest: pattern, flags, letters, groups: 0, depth: 0, size: 0, looking: false };
    if !flags.literal && pattern.starts_with("***") {
        return Err(unread("a *** prefix"));
    }
    if let Some(options) =
        pattern.strip_prefix("(?").filter(|rest| !flags.literal && rest.starts_with(char::is_alphabetic))
    {
        let bad = || invalid("invalid embedded option");
        let known = |(options, _): &(&str, &str)| options.chars().all(|letter| "bceimnpqstwx".contains(letter));
        let (options, rest) = options.split_once(')').filter(known).ok_or_else(bad)?;
        (parser.flags, parser.rest) = (flags.with(options)?, rest);
    }
    if parser.flags.literal {
        let atoms = parser.rest.chars().map(|letter| parser.class(parser.either_case(letter)));
        return Ok((Node::Sequence(atoms.collect::<Result<_>>()?), 0));
    }
    let node = parser.choice()?;
    if parser.rest.is_empty() { Ok((node, parser.groups)) } else { Err(invalid("parentheses () not balanced")) }
}

struct Parser<'a> {
    rest: &'a str,
    flags: Flags,
    letters: &'a Letters,
    groups: usize,
    depth: usize,
    size: usize,
    /// Within a lookahead or a lookbehind, where parentheses capture nothing.
    looking: bool,
}

enum Member {
    One(char),
    Many(ClassUnicode),
}

impl Parser<'_> {
    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn next(&mut self) -> Option<char> {
        self.rest.chars().next().inspect(|letter| self.rest = &self.rest[letter.len_utf8()..])
    }

    fn digits(&mut self, radix: u32, most: usize) -> Option<(u32, usize)> {
        let (digits, rest) =
            self.rest.split_at(self.rest.chars().take(most).take_while(|digit| digit.is_digit(radix)).count());
        self.rest = rest;
        (!digits.is_empty()).then(|| (u32::from_str_radix(digits, radix).unwrap_or(u32::MAX), digits.len()))
    }

    fn grow(&mut self, amount: usize) -> Result<()> {
        self.size += amount;
        if self.size > MAX_SIZE { Err(unread("so many parts")) } else { checkpoint() }
    }

    fn class(&mut self, class: ClassUnicode) -> Result<Node> {
        self.grow(class.ranges().len()).map(|()| Node::Class(class))
    }

    fn choice(&mut self) -> Result<Node> {
        let mut branches = Vec::new();
        while branches.is_empty() || self.eat("|") {
            self.grow(1)?;
            let mut pieces = Vec::new();
            while !self.rest.is_empty() && !self.rest.starts_with(['|', ')']) {
                self.grow(1)?;
                pieces.push(match self.constraint()? {
                    Some(constraint) => constraint,
                    None => self.atom().and_then(|atom| self.quantified(atom))?,
                });
            }
            branches.push(Node::Sequence(pieces));
        }
        Ok(if branches.len() == 1 { branches.remove(0) } else { Node::Choice(branches) })
    }

    /// What stands before the closing parenthesis.
    fn enclosed(&mut self, looking: bool) -> Result<Node> {
        if self.depth == MAX_DEPTH {
            return Err(unread("so many nested parentheses"));
        }
        let outer = (self.depth, self.looking);
        (self.depth, self.looking) = (outer.0 + 1, outer.1 || looking);
        let node = self.choice()?;
        (self.depth, self.looking) = outer;
        if self.eat(")") { Ok(node) } else { Err(invalid("parentheses () not balanced")) }
    }

    fn constraint(&mut self) -> Result<Option<Node>> {
        let lines = self.flags.anchor_at_lines;
        for (mark, start, lines) in
            [("^", true, lines), ("$", false, lines), (r"\A", true, false), (r"\Z", false, false)]
        {
            if self.eat(mark) {
                return Ok(Some(Node::Anchor { start, lines }));
            }
        }
        for (mark, ahead) in [("(?=", true), ("(?!", true), ("(?<=", false), ("(?<!", false)] {
            if self.eat(mark) {
                return Ok(Some(Node::Look { ahead, negated: mark.ends_with('!'), node: self.enclosed(true)?.into() }));
            }
        }
        // Whether a word's character stands before the place, and after it.
        let cases: &[[bool; 2]] = match () {
            () if self.eat(r"\m") || self.eat("[[:<:]]") => &[[false, true]],
            () if self.eat(r"\M") || self.eat("[[:>:]]") => &[[true, false]],
            () if self.eat(r"\y") => &[[false, true], [true, false]],
            () if self.eat(r"\Y") => &[[false, false], [true, true]],
            () => return Ok(None),
        };
        let word = self.named("word")?;
        let mut side = |ahead, inside: bool| {
            self.class(word.clone()).map(|node| Node::Look { ahead, negated: !inside, node: node.into() })
        };
        let cases =
            cases.iter().map(|[before, after]| Ok(Node::Sequence(vec![side(false, *before)?, side(true, *after)?])));
        Ok(Some(Node::Look { ahead: true, negated: false, node: Node::Choice(cases.collect::<Result<_>>()?).into() }))
    }

    fn atom(&mut self) -> Result<Node> {
        let class = match self.next().unwrap_or_default() {
            '(' if self.rest.starts_with("?#") => return Err(unread("a comment")),
            '(' if self.eat("?:") || self.looking => return self.enclosed(false),
            '(' => {
                self.groups += 1;
                return Ok(Node::Capture(self.groups, self.enclosed(false)?.into()));
            }
            '*' | '+' | '?' => return Err(invalid("quantifier operand invalid")),
            '{' if self.rest.starts_with(|digit: char| digit.is_ascii_digit()) => {
                return Err(invalid("quantifier operand invalid"));
            }
            '.' => self.complement(ClassUnicode::empty()),
            '[' => self.bracket()?,
            '\\' => match self.escape()? {
                Member::One(letter) => self.either_case(letter),
                Member::Many(class) => class,
            },
            letter => self.either_case(letter),
        };
        self.class(class)
    }

    fn quantified(&mut self, node: Node) -> Result<Node> {
        let (min, max, ranges) = match self.rest.as_bytes() {
            [b'{', b'0'..=b'9', ..] => {
                self.next();
                let count = |parser: &mut Self| parser.digits(10, usize::MAX).map(|(count, _)| count);
                let (min, ranges) = (count(self).unwrap_or(0), self.eat(","));
                let max = if ranges { count(self) } else { Some(min) };
                if !self.eat("}") || !(min..=MAX_COUNT).contains(&max.unwrap_or(min)) {
                    return Err(invalid("invalid repetition count(s)"));
                }
                (min, max, ranges)
            }
            _ if self.eat("*") => (0, None, true),
            _ if self.eat("+") => (1, None, true),
            _ if self.eat("?") => (0, Some(1), true),
            _ => return Ok(node),
        };
        let preference =
            Some(if self.eat("?") { Preference::Shortest } else { Preference::Longest }).filter(|_| ranges);
        // PostgreSQL heeds that preference in some places only.
        if (min, max, preference) == (1, Some(1), Some(Preference::Shortest)) && matches!(node, Node::Capture(..)) {
            return Err(unread("{1,1}? after a group"));
        }
        Ok(if max == Some(0) {
            Node::Sequence(Vec::new())
        } else {
            Node::Repeat { node: node.into(), min, max, preference }
        })
    }

    fn escape(&mut self) -> Result<Member> {
        let bad = || invalid("invalid escape \\ sequence");
        let code = match self.next().ok_or_else(bad)? {
            letter @ ('d' | 's' | 'w' | 'D' | 'S' | 'W') => {
                let mut class = self.named(match letter {
                    'd' | 'D' => "digit",
                    's' | 'S' => "space",
                    _ => "word",
                })?;
                if letter.is_uppercase() {
                    class.negate();
                }
                return Ok(Member::Many(class));
            }
            letter if let Some(index) = "abtnvfr".find(letter) => 7 + index as u32,
            'B' => '\\'.into(),
            'e' => 27,
            'c' => u32::from(self.next().ok_or_else(bad)?) & 31,
            'u' => self.digits(16, 4).filter(|(_, length)| *length == 4).ok_or_else(bad)?.0,
            'U' => self.digits(16, 8).filter(|(_, length)| *length == 8).ok_or_else(bad)?.0,
            'x' => self.digits(16, 255).ok_or_else(bad)?.0,
            '0' => self.digits(8, 2).map_or(0, |(code, _)| code),
            '1'..='9' => return Err(unread("a back reference")),
            letter if letter.is_ascii_alphabetic() => return Err(bad()),
            letter if letter.is_ascii() => letter.into(),
            _ => return Err(unread("an escaped character that is not ASCII")),
        };
        char::from_u32(code).map(Member::One).ok_or_else(|| unread("a code that is no character"))
    }

    fn bracket(&mut self) -> Result<ClassUnicode> {
        let (negated, mut class, mut first) = (self.eat("^"), ClassUnicode::empty(), true);
        let is_range = |rest: &str| rest.starts_with('-') && !rest.starts_with("-]");
        while first || !self.eat("]") {
            if !std::mem::take(&mut first) && is_range(self.rest) {
                return Err(invalid("invalid character range"));
            }
            let members = match self.member()? {
                Member::One(low) if is_range(self.rest) => match (self.next(), self.member()?) {
                    (_, Member::One(high)) if low <= high => self.range(low, high)?,
                    _ => return Err(invalid("invalid character range")),
                },
                Member::One(letter) => self.either_case(letter),
                Member::Many(members) => members,
            };
            self.grow(members.ranges().len())?;
            class.union(&members);
        }
        Ok(if negated { self.complement(class) } else { class })
    }

    fn member(&mut self) -> Result<Member> {
        let open = || invalid("brackets [] not balanced");
        match self.next().ok_or_else(open)? {
            '[' if self.rest.starts_with(['.', '=']) => Err(unread("a collating element")),
            '[' if self.eat(":") => {
                let (name, rest) = self.rest.split_once(":]").ok_or_else(open)?;
                self.rest = rest;
                self.named(name).map(Member::Many)
            }
            '\\' => self.escape(),
            letter => Ok(Member::One(letter)),
        }
    }

    fn named(&self, name: &str) -> Result<ClassUnicode> {
        let name = if self.flags.ignore_case && matches!(name, "lower" | "upper") { "alpha" } else { name };
        self.letters.class(name).ok_or_else(|| invalid("invalid character class"))
    }

    fn either_case(&self, letter: char) -> ClassUnicode {
        let cased = |upper| if self.flags.ignore_case { self.letters.change_case(letter, upper) } else { letter };
        ClassUnicode::new([cased(false), cased(true)].map(|letter| ClassUnicodeRange::new(letter, letter)))
    }

    fn range(&mut self, low: char, high: char) -> Result<ClassUnicode> {
        let mut class = span(low, high);
        if self.flags.ignore_case {
            self.grow(high as usize - low as usize)?;
            let others = (low..=high).flat_map(|letter| self.either_case(letter).ranges().to_vec());
            class.union(&ClassUnicode::new(others));
        }
        Ok(class)
    }

    fn complement(&self, mut class: ClassUnicode) -> ClassUnicode {
        if self.flags.stop_at_lines {
            class.union(&span('\n', '\n'));
        }
        class.negate();
        class
    }
}
