"""The SQL that `reads_only` knows. Syntax goes by the lower-case names of sqlglot's nodes."""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


WRITES = _words("""
    alter analyze attach comment commit copy create delete detach drop grant insert into loaddata lock merge
    nextvaluefor revoke rollback set transaction truncatetable update use
""")

QUERIES = _words("except intersect select subquery union values")

# Functions with a syntax of their own, which sqlglot parses itself.
SPECIAL_CALLS = _words("""
    argmax argmin array arrayagg cast ceil chr convert decodecase extract floor groupconcat if initcap jsonarray
    jsonarrayagg jsonobject jsonobjectagg normalize overlay strposition struct substring trim trycast unnest
""")

SYNTAX = (
    QUERIES
    | SPECIAL_CALLS
    | _words("""
    alias column cte cube distinct dot fetch filter from group groupingsets having identifier join lateral limit
    limitoptions offset order ordered pivot pivotalias qualify rollup star table tablealias tablesample tuple where
    window windowspec with withingroup ignorenulls respectnulls columndef

    bitstring boolean bytestring datatype datatypeparam hexstring interval intervalspan literal national null
    objectidentifier parameter placeholder rawstring var currentcatalog currentdate currentdatetime currentrole
    currentschema currenttime currenttimestamp currentuser localtime localtimestamp sessionuser

    add all and any attimezone between bitwiseand bitwiseleftshift bitwisenot bitwiseor bitwiserightshift bitwisexor
    bracket case collate concat div dpipe eq escape exists glob gt gte ilike in intdiv is kwarg lambda like lt lte match
    matchagainst mod mul neg neq not nullsafeeq nullsafeneq or overlaps paren pos pow regexpilike regexplike similarto
    slice sub xor distance arraycontainedby arraycontainsall arrayoverlaps

    jsonbcontains jsonbcontainsalltopkeys jsonbcontainsanytopkeys jsonbcontainstopkey jsonbdeleteatpath jsonbextract
    jsonbextractscalar jsonbpathexists jsonextract jsonextractscalar jsonkeyvalue jsonpath jsonpathkey jsonpathroot
    jsonpathsubscript jsonpathwildcard parsejson
""")
)

# Built in to at least one of the dialects, and without effects in all of them.
FUNCTIONS = _words("""
    any_value approx_count_distinct approx_distinct approx_percentile approx_quantiles arg_max arg_min array_agg avg
    bit_and bit_or bit_xor bool_and bool_or corr count count_if countif covar_pop covar_samp every group_concat grouping
    listagg logical_and logical_or max max_by median min min_by mode percentile_cont percentile_disc quantile_cont
    regr_intercept regr_r2 regr_slope std stddev stddev_pop stddev_samp string_agg sum total var_pop var_samp variance

    cume_dist dense_rank first_value lag last_value lead nth_value ntile percent_rank rank ratio_to_report row_number

    coalesce greatest if iff ifnull iif isnull least nullif num_nonnulls num_nulls nvl nvl2 row typeof zeroifnull

    abs acos asin atan atan2 cbrt ceil ceiling cos cot degrees div div0 exp floor gcd lcm ln log log10 log2 mod pi pow
    power radians rand random round safe_divide sign sin sqrt tan trunc truncate width_bucket

    ascii bit_length btrim char char_length character_length charindex chr concat concat_ws contains decode encode
    ends_with field find_in_set format hex initcap instr lcase left len length levenshtein locate lower lpad ltrim md5
    mid octet_length position printf quote quote_ident quote_literal regexp_contains regexp_count regexp_extract
    regexp_extract_all regexp_instr regexp_like regexp_match regexp_matches regexp_replace regexp_split_to_array
    regexp_split_to_table regexp_substr repeat replace reverse right rpad rtrim sha1 sha2 sha256 similarity soundex
    split split_part starts_with strpos substr substring substring_index to_hex translate trim ucase unaccent unhex
    unicode upper

    add_months age clock_timestamp convert_timezone convert_tz curdate current_date current_timestamp curtime date
    date_add date_bin date_diff date_format date_parse date_part date_sub date_trunc dateadd datediff datetime
    datetime_add datetime_diff datetime_sub datetime_trunc day dayname dayofmonth dayofweek dayofyear format_date
    format_datetime format_timestamp from_unixtime getdate hour isfinite julianday justify_days justify_hours
    justify_interval last_day make_date make_interval make_time make_timestamp make_timestamptz minute month monthname
    months_between now parse_date parse_timestamp quarter second statement_timestamp str_to_date strftime strptime
    sysdate time time_bucket timediff timestamp timestamp_add timestamp_diff timestamp_micros timestamp_millis
    timestamp_seconds timestamp_sub timestamp_trunc timestampadd timestampdiff timezone to_char to_date to_days
    to_number to_timestamp to_varchar transaction_timestamp unix_timestamp unixepoch utc_timestamp week weekday year
    yearweek

    array_append array_cat array_concat array_contains array_length array_lower array_position array_prepend
    array_remove array_size array_to_json array_to_string array_upper cardinality element_at flatten generate_array
    generate_date_array generate_series generate_subscripts offset ordinal safe_offset string_to_array unnest

    json json_agg json_array json_array_elements json_array_elements_text json_array_length json_arrayagg
    json_build_array json_build_object json_contains json_each json_each_text json_extract json_extract_path
    json_extract_path_text json_extract_scalar json_group_array json_group_object json_keys json_length json_object
    json_object_agg json_object_keys json_query json_tree json_type json_typeof json_unquote json_valid json_value
    jsonb_agg jsonb_array_elements jsonb_array_elements_text jsonb_array_length jsonb_build_array jsonb_build_object
    jsonb_each jsonb_each_text jsonb_extract_path jsonb_extract_path_text jsonb_object_agg jsonb_object_keys
    jsonb_path_exists jsonb_path_query jsonb_pretty jsonb_typeof parse_json row_to_json to_json to_json_string to_jsonb

    phraseto_tsquery plainto_tsquery to_tsquery to_tsvector ts_headline ts_rank ts_rank_cd websearch_to_tsquery

    col_description current_database current_schema database format_type obj_description pg_database_size
    pg_get_constraintdef pg_get_expr pg_get_indexdef pg_get_viewdef pg_indexes_size pg_relation_size pg_size_pretty
    pg_table_size pg_total_relation_size pg_typeof pragma_foreign_key_list pragma_index_list pragma_table_info
    sqlite_version version
""")
