//! The queries that clients have sent lately, so that one which comes again is not parsed, checked or rewritten again.

use std::fmt::Write;
use std::sync::Arc;

use fedgate_api::{Parameter, Result, Scope};
use hashlink::LruCache;
use parking_lot::Mutex;

use super::query::start_kept;
use super::{Outcome, Session};
use crate::sql::{HIDDEN, Query, Script, Shape, Statement};

const MOST_TEXTS: usize = 1000;
/// Of one text, and of its tree.
const MOST_BYTES: (usize, usize) = (2048, 64 << 10);

/// Shared by all connections. A key is a text with its user, search path and types of parameters.
pub struct Texts(Mutex<LruCache<String, Entry>>);

#[derive(Clone)]
enum Entry {
    /// Most texts come only once, and are not worth keeping.
    Seen,
    Query(Arc<Query>),
    /// Under the catalog of that version, it is no query whose plan can be kept.
    Unfit(u64),
}

impl Default for Texts {
    fn default() -> Self {
        Self(Mutex::new(LruCache::new(MOST_TEXTS)))
    }
}

/// A simple query as one that has run before, with its constants as parameters.
pub struct Familiar {
    key: String,
    query: Arc<Query>,
    parameters: Vec<Parameter>,
}

impl Session {
    /// As [`Session::parse`], for the extended protocol.
    pub async fn parse_prepared(&mut self, text: String) -> Result<Script> {
        let known = self.takes(&text).then(|| self.known(text.clone(), None).1).flatten();
        let Some(query) = known else { return Box::pin(self.parse(text)).await };
        let text = Arc::<str>::from(text);
        Ok(Script { statements: vec![Statement::Query(query)], lines: vec![1], shown: text.clone(), text })
    }

    pub fn familiar(&self, text: &str) -> Option<Familiar> {
        let Shape { text, parameters } = self.takes(text).then(|| Shape::of(text))??;
        let (key, query) = self.known(text, Some(&parameters));
        Some(Familiar { key, query: query?, parameters })
    }

    /// `None` if the client's own text must be run instead, of which nothing has been done yet. So what is wrong with a
    /// statement is reported as the client wrote it.
    pub async fn start_familiar(&mut self, familiar: Familiar, scope: &Scope) -> Result<Option<Outcome>> {
        let Familiar { key, query, parameters } = familiar;
        let started = match self.look_up(&query, &parameters, &[], scope).await {
            Ok(None) => {
                self.admit(&Statement::Query(query.clone()), true)?;
                let context = self.context(scope);
                scope.run(Box::pin(start_kept(&query, &parameters, &context))).await
            }
            looked_up => looked_up,
        };
        match started {
            Err(error) if error.state.code().starts_with("22") => return Ok(None),
            Err(error) if error.state.is_about_the_statement() => {}
            Ok(None) => {}
            started => return started,
        }
        self.gateway.texts.0.lock().insert(key, Entry::Unfit(self.gateway.catalog.version()));
        Ok(None)
    }

    fn takes(&self, text: &str) -> bool {
        text.len() <= MOST_BYTES.0 && self.passthru.is_none() && !self.has_draft() && Shape::is_query(text)
    }

    /// The key of a text, and its query from the second time on. `constants` are those that were taken out of it.
    fn known(&self, mut key: String, constants: Option<&[Parameter]>) -> (String, Option<Arc<Query>>) {
        let length = key.len();
        let _ = write!(key, "\0{}{}", self.settings.user().id, if constants.is_some() { ':' } else { ';' });
        let _ = constants.into_iter().flatten().try_for_each(|constant| write!(key, " {}", constant.oid));
        key.extend(self.settings.search_path.iter().flat_map(|schema| ["\0", schema]));
        let (texts, version) = (&self.gateway.texts.0, || self.gateway.catalog.version());
        let known = texts.lock().get(&key).cloned();
        let entry = match known {
            Some(Entry::Query(query)) => return (key, Some(query)),
            Some(Entry::Unfit(since)) if since == version() => return (key, None),
            Some(_) => only_query(&key[..length]).map_or_else(|| Entry::Unfit(version()), Entry::Query),
            None if key.len() > 2 * MOST_BYTES.0 => return (key, None),
            None => Entry::Seen,
        };
        texts.lock().insert(key.clone(), entry.clone());
        (key, if let Entry::Query(query) = entry { Some(query) } else { None })
    }
}

fn only_query(text: &str) -> Option<Arc<Query>> {
    let script = Script::parse(text, false).ok().filter(|script| *script.shown != *HIDDEN)?;
    match &script.statements[..] {
        [Statement::Query(query)] if query.bytes <= MOST_BYTES.1 => Some(query.clone()),
        _ => None,
    }
}
