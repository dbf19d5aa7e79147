//! The system tables of users and roles. None shows a password or its verifier, not even to a superuser.

use std::sync::Arc;

use fedgate_catalog::{ADMIN, Id, Snapshot, User};

use super::Contents;
use super::views::Filler;
use crate::context::Context;

pub const MASK: &str = "********";

pub const VIEWS: &[Filler] = &[
    ("pg_catalog.pg_authid", roles),
    ("pg_catalog.pg_roles", |context| {
        roles(context).beside(contents!(context, context.catalog.users().cloned(), |user| {
            rolconfig: configuration(user),
        }))
    }),
    ("pg_catalog.pg_user", |context| {
        contents!(context, context.catalog.users().filter(|user| user.login).cloned(), |user| {
            usename: &user.name,
            usesysid: user.id,
            usecreatedb | userepl | usebypassrls: false,
            usesuper: user.superuser,
            passwd: MASK,
            valuntil: user.valid_until,
            useconfig: configuration(user),
        })
    }),
    ("pg_catalog.pg_group", |context| {
        contents!(context, context.catalog.users().filter(|user| !user.login).cloned(), |role| {
            groname: &role.name,
            grosysid: role.id,
            grolist: members(role, &context.catalog),
        })
    }),
    ("pg_catalog.pg_auth_members", |context| {
        contents!(context, memberships(&context.catalog), |(member, role, option)| {
            roleid: *role,
            member: *member,
            grantor: admin(context),
            admin_option: *option,
        })
    }),
    ("pg_catalog.pg_db_role_setting", |context| {
        contents!(context, context.catalog.users().filter(|user| !user.settings.is_empty()).cloned(), |user| {
            setrole: user.id,
            setconfig: configuration(user),
        })
    }),
    ("information_schema.enabled_roles", |context| {
        let enabled = context.catalog.users().filter(|role| context.catalog.acts_as(context.user.id, role.id));
        contents!(context, enabled.cloned(), |role| {
            role_name: &role.name,
        })
    }),
    ("information_schema.applicable_roles", |context| {
        let own = memberships(&context.catalog).filter(|own| context.catalog.acts_as(context.user.id, own.0));
        contents!(context, own, |(member, role, option)| {
            grantee: role_name(*member, &context.catalog),
            role_name: role_name(*role, &context.catalog),
            is_grantable: yes_or_no(*option),
        })
    }),
];

fn roles(context: &Context) -> Contents {
    contents!(context, context.catalog.users().cloned(), |user| {
        oid: user.id,
        rolname: &user.name,
        rolsuper: user.superuser,
        rolinherit: user.inherit,
        rolcreaterole | rolcreatedb | rolreplication | rolbypassrls: false,
        rolcanlogin: user.login,
        rolconnlimit: user.connection_limit.map_or(-1, i64::from),
        rolpassword: MASK,
        rolvaliduntil: user.valid_until,
    })
}

/// Each member with a role, and whether it has ADMIN OPTION.
fn memberships(catalog: &Snapshot) -> impl Iterator<Item = (Id, Id, bool)> {
    catalog.users().flat_map(|user| user.roles.iter().map(|(role, option)| (user.id, *role, *option)))
}

fn members(role: &User, catalog: &Snapshot) -> Vec<String> {
    memberships(catalog).filter(|own| own.1 == role.id).map(|own| own.0.to_string()).collect()
}

fn configuration(user: &Arc<User>) -> Option<Vec<String>> {
    (!user.settings.is_empty()).then(|| user.settings.iter().map(|(name, value)| format!("{name}={value}")).collect())
}

/// The owner of all that is built in.
pub fn admin(context: &Context) -> Id {
    context.catalog.user(ADMIN).map_or(0, |admin| admin.id)
}

pub fn owner(object: Id, context: &Context) -> Id {
    context.catalog.properties(object).owner.unwrap_or_else(|| admin(context))
}

pub fn role_name(role: Id, catalog: &Snapshot) -> Option<&str> {
    catalog.user_by_id(role).ok().map(|role| role.name.as_str())
}

pub fn role_or_public(role: Option<Id>, catalog: &Snapshot) -> Option<&str> {
    role.map_or(Some("PUBLIC"), |role| role_name(role, catalog))
}

pub fn yes_or_no(truth: bool) -> &'static str {
    if truth { "YES" } else { "NO" }
}
