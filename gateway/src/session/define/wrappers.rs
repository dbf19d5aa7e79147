//! CREATE WRAPPER, which makes a *plugin* of an ADBC driver. Plugins and built-in wrappers share their names.

use fedgate_api::{Error, Result, SqlState, Wrapper};
use fedgate_catalog::{Change, Existing, Id, OptionEdit, Plugin, Snapshot};

use super::foreign;
use crate::context::Context;
use crate::sources::{self, PLUGIN_HOST};

pub async fn create(
    name: String,
    library: String,
    options: &[OptionEdit],
    existing: Existing,
    context: &Context,
) -> Result<Change> {
    // The catalog checks this too, but by then the library's code has run.
    context.catalog.require_superuser(context.user.id, "to create a wrapper")?;
    require_own(&name)?;
    let mut options = foreign::given(options)?;
    if context.catalog.plugin(&name).is_none() {
        let path = context.gateway.sources.wrapper_dir().library(&library)?;
        let loading = tokio::task::spawn_blocking(move || PLUGIN_HOST.load(&path, &mut options).map(|()| options));
        let loaded = loading.await.map_err(|_| Error::panicked())?;
        options = loaded.map_err(|error| error.about(format_args!("wrapper \"{name}\"")))?;
    }
    Ok(Change::CreatePlugin { plugin: Plugin { id: 0, name, library, options }, existing })
}

/// Fails for the name of a built-in wrapper.
pub fn require_own(name: &str) -> Result<()> {
    match sources::wrapper(name) {
        Ok(_) => Err(Error::new(SqlState::RESERVED_NAME, format!("wrapper \"{name}\" is built in"))
            .with_hint("A wrapper that is loaded from a library needs another name.")),
        Err(_) => Ok(()),
    }
}

/// The wrapper that CREATE SERVER names, or the one that drives the plugin that it names.
pub fn find(name: &str, catalog: &Snapshot) -> Result<(&'static dyn Wrapper, Option<Id>)> {
    if let Some(plugin) = catalog.plugin(name) {
        return Ok((PLUGIN_HOST, Some(plugin.id)));
    }
    let built_in = sources::wrapper(name).ok().filter(|wrapper| wrapper.name() != PLUGIN_HOST.name());
    built_in.map(|wrapper| (wrapper, None)).ok_or_else(|| {
        let plugins = catalog.plugins().map(|plugin| plugin.name.as_str());
        let names = Vec::from_iter(plugins.chain(sources::wrappers().map(|wrapper| -> &str { wrapper.name() })));
        Error::new(SqlState::UNDEFINED_OBJECT, format!("wrapper \"{name}\" does not exist"))
            .with_hint(format!("Valid wrappers: {}. CREATE WRAPPER adds an ADBC driver.", names.join(", ")))
    })
}
