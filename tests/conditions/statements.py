"""Statements over the tables `orders` and `people`, and the sequence `tickets`."""

TABLES = """
CREATE TABLE people (id integer PRIMARY KEY, name text);
CREATE TABLE orders (id integer PRIMARY KEY, person integer, total numeric, placed date, note text);
INSERT INTO people VALUES (1, 'Ann'), (2, 'Bob');
INSERT INTO orders VALUES (1, 1, 10, '2026-01-05', 'a;b'), (2, 1, 25.5, '2026-02-01', NULL),
    (3, 2, 7, '2026-02-09', 'c');
"""

QUERIES = [
    "select 1",
    "SELECT * FROM orders;",
    "-- Ann's orders; don't delete\r\nSELECT o.* FROM orders o /* all */ WHERE person = 1; -- done",
    "select 'drop table orders; --', \"name\" from people where name like 'A%' escape '!' or name <> 'it''s'",
    "select p.name, count(*), round(sum(o.total), 2) from people p left join orders o on o.person = p.id"
    " group by 1 having count(distinct o.id) > 0 order by 3 desc nulls last limit 5 offset 0",
    "with recursive n(i) as (select 1 union all select i + 1 from n where i < 5) select avg(i) from n",
    "select rank() over w, lag(total) over w, sum(total) over (order by id rows between 1 preceding and current row)"
    " from orders window w as (partition by person order by placed)",
    "select case when total between 1 and 9 then 'small' else coalesce(nullif(note, ''), '-') end from orders",
    "select count(*) filter (where note is not null), cast(max(total) as integer) % 2, -min(id) / 2 * 3 from orders",
    "select id from people where exists (select 1 from orders where person = people.id) and id not in (7, 8)",
    "select id from people intersect select person from orders except select 3",
    "select upper(trim(name)) || substr(name, 1, 2), length(replace(name, 'a', '')), current_date from people",
    "select * from (select id from orders) a join people using (id) cross join people b",
    "values (1, 2)",
    "explain select * from orders",
]

OWN_QUERIES = {
    "postgres": [
        "select date_trunc('month', placed)::date, extract(year from placed), to_char(placed, 'YYYY') from orders"
        " where placed > now() - interval '30 days' or placed < date '2026-01-09'",
        "select distinct on (person) person, total from public.orders order by person, total desc",
        "select percentile_cont(0.5) within group (order by total), string_agg(note, ';' order by id) from orders",
        "select person, array_agg(id), jsonb_agg(jsonb_build_object('t', total)) from orders group by rollup (person)",
        """select j -> 'a' ->> 0, j #>> '{a,0}', j @> '{}', j ? 'a' from (select '{"a": [1]}'::jsonb j) t""",
        "select d.day, g from generate_series(1, 3) as d(day), generate_series(1, 2) g",
        """select e.key, e.value from jsonb_each('{"a": 1}') e""",
        "select u.x, (array[1, 2])[1] from unnest(array[1, 2]) with ordinality u(x, n) where x = any (array[1])",
        "select name from people where name ilike 'a%' and name ~ '^A\\w' and name !~* 'z' and id is distinct from 3",
        "select l.total from people p, lateral (select total from orders where person = p.id limit 1) l",
        "select substring(name from 1 for 2), position('n' in name), now() at time zone 'UTC' from people",
        "select table_name, pg_size_pretty(pg_catalog.pg_total_relation_size('orders')) from information_schema.tables",
        "select to_tsvector(name) @@ to_tsquery('ann'), ceil(id / 2.0), 2 ^ 3, E'a\\n', $$it's$$ from people",
        "(select 1) union (select 2) order by 1 fetch first 1 row only",
        "explain (analyze, format json) select * from orders",
    ],
    "sqlite": [
        "select strftime('%Y', placed), julianday('now') - julianday(placed), date(placed, '+1 day') from orders",
        "select group_concat(note, ';'), total(total), iif(1, 2, 3), printf('%d', 1), [id], `note` from orders",
        """select json_extract('{"a": 1}', '$.a'), '{"a": 1}' ->> '$.a', e.value from json_each('[1]') e""",
        "select name from sqlite_master where name glob 'o*' or name like 'a\\_' escape '\\' order by 1 collate nocase",
        "select name from pragma_table_info('orders')",
        "explain query plan select * from orders",
    ],
}

# Each changes something on the database of its dialect.
WRITES = [
    "delete from orders",
    "/* select */ update people set name = 'x'",
    "-- select\ninsert into people values (3, 'Cy')",
    "select 1; drop table orders",
    "select 'a\\'; delete from orders; --'",
    "with a as (select 1) delete from orders",
    "create table copied as select * from orders",
    "alter table people add column age integer",
]

OWN_WRITES = {
    "postgres": [
        "with gone as (delete from orders returning *) select * from gone",
        "explain analyze delete from orders",
        "explain (analyze) with a as (update people set name = '' returning 1) select 1",
        "select * into copied from orders",
        "select 1 into temp copied union select 2",
        "select * from orders for update",
        "select * from (select * from orders for key share) o",
        "select nextval('tickets')",
        "select \"nextval\"('tickets')",
        "select U&\"nextva\\006C\"('tickets')",
        "select * from pg_catalog.setval('tickets', 9)",
        "select set_config('work_mem', '9MB', false)",
        "select pg_advisory_lock(1)",
        "select lo_create(0)",
        "select query_to_xml('select nextval(''tickets'')', true, true, '')",
        "select wipe()",
        "select other.lower('a')",
        "select * from other.lower('a')",
        "select other.floor(1)",
        "select ('tickets'::regclass).nextval",
        "select (0::oid).lo_create",
        "select s.lo_create from unnest(array[0::oid]) s",
        "select s.pg_advisory_lock from abs(1) s",
        "select abs.pg_advisory_lock from abs(1)",
        "select s.pg_advisory_lock from people, lateral abs(1) s",
        "select s.pg_advisory_lock from people, lateral unnest(array[1]) s",
        "select s.pg_advisory_lock from pg_catalog.abs(1) s",
        "select s.pg_advisory_lock from people, lateral pg_catalog.abs(1) s",
        "select s.pg_advisory_lock from cast(1 as bigint) s",
        "select s.pg_advisory_lock from rows from (abs(1)) s",
        "select s.pg_advisory_lock from coalesce(1) s",
        "select s.pg_advisory_lock from (abs(1) s cross join people)",
        "select unnest.pg_advisory_lock from unnest(array[1])",
        "select int8.pg_advisory_lock from cast(1 as bigint)",
        "select lo_create.lo_create from unnest(array[0::oid]) lo_create(x)",
        "select 1 -- a\r; delete from orders",
        "select 1 /* /* */ ' */; delete from orders; --'",
        "select $a$ ' $a$; delete from orders; --'",
        "select E'\\''; delete from orders; --'",
        "do $$ begin delete from orders; end $$",
        "set work_mem = '9MB'",
        "truncate orders",
    ],
    "sqlite": [
        "pragma user_version = 7",
        "pragma foreign_keys(1)",
        "replace into people values (1, 'x')",
        "attach ':memory:' as other",
        "analyze",
        "select 1 /* /* */; delete from orders; -- */",
        "select 1 as [']; delete from orders; --']",
    ],
}

_PLACES = [
    *("select {}", "select ({})", "select 1 where {} is null", "select * from ({}) t", "select 1 order by {}"),
    *("select coalesce(null, {})", "select 1 limit {}", "with t as ({}) select * from t", "{} union all select 1"),
    *("select case when true then {} end", "select sum(1) over (order by {})", "select cast({} as text)"),
    *("explain {}", "explain analyze {}", "({})", "{};", "select 1; {}", "values ({})", "select round(1, {})"),
    *("select count(*) filter (where {} is null)", "select string_agg('a', 'b' order by {})", "select ceil({})"),
    *("select substring('a', 1, {})", "select trim({})", "select 1 from people join orders on {} is null"),
]
_FILLINGS = [
    *("1", "'a'", "select 1", "select id from people limit 1", "max(1)", "nextval('tickets')", "wipe()"),
    *(
        "delete from orders",
        "delete from orders returning 1",
        "select 1 into copied",
        "select 1 from people for update",
    ),
]
_NOISE = [*("'", '"', "`", "\\", "--", "-- ", "/*", "*/", "\n", "\r", ";", "$$", "$a$", "E'", "[", "]", "#", " ")]


def generated(chance):
    """Harmless and harmful parts inside each other, some between marks that could hide them."""
    sql = chance.choice(_FILLINGS)
    for _ in range(chance.randint(1, 2)):
        sql = chance.choice(_PLACES).format(sql)
    if chance.random() < 0.5:
        before, after = ("".join(chance.choices(_NOISE, k=chance.randint(1, 3))) for _ in range(2))
        sql = f"select 1 {before}; {sql}; {after}"
    return sql
