//! What a relayed statement may name.
//!
//! It runs with the user mapping's rights, so it may use only what computes on its arguments. Being stable or immutable
//! is not enough: `current_setting`, `query_to_xml` and a cast to `regclass` all are, and all read more than nicknames.

use std::collections::HashSet;
use std::sync::LazyLock;

use postgres_types::Type as Known;

const FUNCTIONS: &str = "
    coalesce nullif greatest least array row grouping num_nulls num_nonnulls

    abs cbrt ceil ceiling degrees div exp factorial floor gcd lcm ln log log10 min_scale mod pi pow power radians random
    round scale sign sqrt trim_scale trunc width_bucket acos acosd acosh asin asind asinh atan atan2 atan2d atand atanh
    cos cosd cosh cot cotd sin sind sinh tan tand tanh cash_words pg_size_bytes pg_size_pretty

    ascii bit_count bit_length btrim char_length character_length chr concat concat_ws convert convert_from convert_to
    decode encode format get_bit get_byte initcap is_normalized left length like like_escape lower lpad ltrim md5
    normalize notlike octet_length overlay parse_ident position quote_ident quote_literal quote_nullable regexp_count
    regexp_instr regexp_like regexp_match regexp_replace regexp_split_to_array regexp_substr repeat replace reverse
    right rpad rtrim set_bit set_byte sha224 sha256 sha384 sha512 similar_escape similar_to_escape split_part
    starts_with string_to_array strpos substr substring textcat textlen to_ascii to_hex translate unistr upper
    gen_random_uuid pg_collation_for pg_column_size

    hashbpchar hashfloat4 hashfloat8 hashint2 hashint4 hashint8 hashtext hashtextextended hash_array hash_numeric

    age clock_timestamp current_date current_time current_timestamp date_bin date_part date_trunc extract isfinite
    justify_days justify_hours justify_interval localtime localtimestamp make_date make_interval make_time
    make_timestamp make_timestamptz now overlaps pg_sleep pg_sleep_for pg_sleep_until statement_timestamp timeofday
    timezone to_char to_date to_number to_timestamp transaction_timestamp

    array_append array_cat array_dims array_fill array_length array_lower array_ndims array_position array_positions
    array_prepend array_remove array_replace array_to_string array_upper arraycontained arraycontains arrayoverlap
    cardinality trim_array enum_first enum_last enum_range

    array_to_json row_to_json to_json to_jsonb json_array_element json_array_element_text json_array_length
    json_build_array json_build_object json_extract_path json_extract_path_text json_object json_object_field
    json_object_field_text json_populate_record json_strip_nulls json_to_record json_typeof jsonb_array_element
    jsonb_array_element_text jsonb_array_length jsonb_build_array jsonb_build_object jsonb_concat jsonb_contained
    jsonb_contains jsonb_delete jsonb_delete_path jsonb_exists jsonb_exists_all jsonb_exists_any jsonb_extract_path
    jsonb_extract_path_text jsonb_insert jsonb_object jsonb_object_field jsonb_object_field_text jsonb_path_exists
    jsonb_path_exists_tz jsonb_path_match jsonb_path_match_tz jsonb_path_query_array jsonb_path_query_array_tz
    jsonb_path_query_first jsonb_path_query_first_tz jsonb_populate_record jsonb_pretty jsonb_set jsonb_set_lax
    jsonb_strip_nulls jsonb_to_record jsonb_typeof

    isempty lower_inc lower_inf multirange upper_inc upper_inf range_merge

    abbrev broadcast family host hostmask inet_merge inet_same_family macaddr8_set7bit masklen netmask network
    set_masklen

    area bound_box center diagonal diameter height isclosed ishorizontal isopen isparallel isperp isvertical npoints
    pclose popen radius slope width

    array_to_tsvector json_to_tsvector jsonb_to_tsvector numnode phraseto_tsquery plainto_tsquery querytree setweight
    strip to_tsquery to_tsvector ts_delete ts_filter ts_headline ts_rank ts_rank_cd tsquery_phrase tsvector_to_array
    websearch_to_tsquery

    xml_is_well_formed xml_is_well_formed_content xml_is_well_formed_document xmlcomment xmlconcat xpath xpath_exists

    cume_dist dense_rank first_value lag last_value lead nth_value ntile percent_rank rank row_number";

const SET_FUNCTIONS: &str = "
    generate_series generate_subscripts unnest regexp_matches regexp_split_to_table string_to_table
    json_array_elements json_array_elements_text json_each json_each_text json_object_keys json_populate_recordset
    json_to_recordset jsonb_array_elements jsonb_array_elements_text jsonb_each jsonb_each_text jsonb_object_keys
    jsonb_path_query jsonb_path_query_tz jsonb_populate_recordset jsonb_to_recordset";

const AGGREGATES: &str = "
    json_agg json_object_agg jsonb_agg jsonb_object_agg range_intersect_agg xmlagg
    array_agg avg bit_and bit_or bit_xor bool_and bool_or corr count covar_pop covar_samp every max min mode
    percentile_cont percentile_disc range_agg regr_avgx regr_avgy regr_count regr_intercept regr_r2 regr_slope regr_sxx
    regr_sxy regr_syy stddev stddev_pop stddev_samp string_agg sum var_pop var_samp variance";

const TYPES: &str = "
    bool boolean int2 smallint int4 int integer int8 bigint float4 real float8 float double numeric decimal dec money
    text name varchar bpchar char character bytea bit varbit uuid date time timetz timestamp timestamptz interval json
    jsonb jsonpath xml inet cidr macaddr macaddr8 tsvector tsquery point line lseg box path polygon circle int4range
    int8range numrange daterange tsrange tstzrange int4multirange int8multirange nummultirange datemultirange
    tsmultirange tstzmultirange oid pg_lsn tid xid xid8";

/// Bare words that PostgreSQL reads as facts of its own session. Those are the gateway's to answer.
const SESSION_WORDS: &[&str] =
    &["current_catalog", "current_role", "current_schema", "current_user", "session_user", "system_user", "user"];

/// A type's name is also a function: a cast to it, or its constructor.
pub fn function(name: &str) -> bool {
    static NAMES: LazyLock<HashSet<&str>> = LazyLock::new(|| FUNCTIONS.split_whitespace().collect());
    NAMES.contains(name) || returns_set(name) || aggregate(name) || type_name(name)
}

pub fn returns_set(name: &str) -> bool {
    static NAMES: LazyLock<HashSet<&str>> = LazyLock::new(|| SET_FUNCTIONS.split_whitespace().collect());
    NAMES.contains(name)
}

pub fn aggregate(name: &str) -> bool {
    static NAMES: LazyLock<HashSet<&str>> = LazyLock::new(|| AGGREGATES.split_whitespace().collect());
    NAMES.contains(name)
}

pub fn type_name(name: &str) -> bool {
    static NAMES: LazyLock<HashSet<&str>> = LazyLock::new(|| TYPES.split_whitespace().collect());
    NAMES.contains(name)
}

/// Zero, which leaves the type open, or one of the types above or an array of it.
pub fn parameter_type(oid: u32) -> bool {
    oid == 0 || Known::from_oid(oid).is_some_and(|known| type_name(known.name().trim_start_matches('_')))
}

/// The fields of the built-in functions' results and of `ROW (...)`. No function has such a name.
pub fn field(name: &str) -> bool {
    let numbered = name.strip_prefix('f').is_some_and(|number| number.parse::<u16>().is_ok());
    numbered || matches!(name, "key" | "value" | "ordinality" | "lexeme" | "positions" | "weights")
}

/// Those that come with PostgreSQL or are named after a locale. Any other is in a schema of the source's users.
pub fn collation(name: &str) -> bool {
    let locale = name
        .split_once('_')
        .is_some_and(|(language, rest)| language.len() <= 3 && rest.starts_with(char::is_uppercase));
    locale
        || name.starts_with("C.")
        || name.ends_with("-x-icu")
        || matches!(name, "C" | "POSIX" | "default" | "ucs_basic")
}

pub fn bare_word(word: &str) -> bool {
    !SESSION_WORDS.iter().any(|session| session.eq_ignore_ascii_case(word))
}
