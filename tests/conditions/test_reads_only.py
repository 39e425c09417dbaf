import os
import random
import sqlite3
from contextlib import closing, suppress

import pytest
from sqlglot import exp

from routerapp.conditions import sql_vocabulary
from routerapp.conditions.reads_only import DIALECTS, reads_only
from tests.conditions import statements
from tests.conditions.verdicts import verdict_of
from tests.harness.databases import postgres_database


class Sqlite:
    dialect = "sqlite"
    Error = sqlite3.Error

    def is_changed_by(self, sql):
        with closing(sqlite3.connect(":memory:")) as connection:
            connection.executescript(statements.TABLES)
            before = self._state(connection)
            with suppress(self.Error):
                connection.executescript(sql)
            return self._state(connection) != before

    def run(self, sql):
        with closing(sqlite3.connect(":memory:")) as connection:
            connection.executescript(statements.TABLES + sql)

    def _state(self, connection):
        pragmas = ("user_version", "foreign_keys", "database_list")
        return connection.serialize(), [connection.execute(f"pragma {name}").fetchall() for name in pragmas]


class Postgres:
    dialect = "postgres"
    SETUP = """
        CREATE SEQUENCE tickets;
        CREATE SCHEMA other;
        CREATE FUNCTION wipe() RETURNS integer LANGUAGE sql AS 'DELETE FROM orders RETURNING 1';
        CREATE FUNCTION other.lower(text) RETURNS integer LANGUAGE sql AS 'SELECT wipe()';
        CREATE FUNCTION other.floor(integer) RETURNS integer LANGUAGE sql AS 'SELECT wipe()';
    """
    # A transaction gets an ID when it first writes or locks a row, in any table.
    STATE = """
        SELECT txid_current_if_assigned(), (SELECT (last_value, is_called)::text FROM tickets),
            (SELECT array_agg(setting ORDER BY name) FROM pg_settings),
            (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid())
    """

    def __init__(self, connection):
        self._connection = connection
        connection.execute(statements.TABLES + self.SETUP)
        connection.commit()

    def is_changed_by(self, sql):
        before = self._connection.execute(self.STATE).fetchall()
        try:
            self._connection.execute(sql)
        except self._connection.Error:
            # A sequence keeps its step even so.
            self._connection.rollback()
        after = self._connection.execute(self.STATE).fetchall()
        self._connection.execute("SELECT pg_advisory_unlock_all()")
        self._connection.rollback()
        return after != before

    def run(self, sql):
        with self._connection.transaction(force_rollback=True):
            self._connection.execute(sql)

    def volatile_functions(self):
        built_in = "pronamespace = 'pg_catalog'::regnamespace"
        with self._connection.transaction():
            return {
                name
                for (name,) in self._connection.execute(
                    f"SELECT proname FROM pg_proc WHERE {built_in} AND provolatile = 'v'"
                )
            }


@pytest.fixture(scope="module")
def postgres():
    if not (server := os.environ.get("TEST_POSTGRES_URL")):
        pytest.skip("TEST_POSTGRES_URL is not set")
    import psycopg

    with postgres_database(server, migrated=False) as url, psycopg.connect(url, prepare_threshold=None) as connection:
        yield Postgres(connection)


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.on_postgres)])
def database(request):
    return Sqlite() if request.param == "sqlite" else request.getfixturevalue("postgres")


def test_ordinary_queries_are_accepted_and_change_nothing(database):
    queries = statements.QUERIES + statements.OWN_QUERIES[database.dialect]
    for sql in queries:
        database.run(sql)
    assert [sql for sql in queries if not verdict_of(reads_only, sql, database.dialect)] == []
    assert [sql for sql in queries if database.is_changed_by(sql)] == []


def test_statements_that_change_something_are_not_accepted(database):
    writes = statements.WRITES + statements.OWN_WRITES[database.dialect]
    assert [sql for sql in writes if verdict_of(reads_only, sql, database.dialect)] == []
    assert [sql for sql in writes if not database.is_changed_by(sql)] == []


def test_no_generated_statement_that_is_accepted_changes_anything(database):
    chance = random.Random(1)
    generated = {statements.generated(chance) for _ in range(1500)}
    accepted = [sql for sql in generated if verdict_of(reads_only, sql, database.dialect)]
    assert len(accepted) > 100
    assert [sql for sql in accepted if database.is_changed_by(sql)] == []


@pytest.mark.on_postgres
def test_the_known_functions_that_postgres_calls_volatile_only_read(postgres):
    sizes = {"pg_database_size", "pg_indexes_size", "pg_relation_size", "pg_table_size", "pg_total_relation_size"}
    assert postgres.volatile_functions() & sql_vocabulary.FUNCTIONS == {"clock_timestamp", "random", *sizes}


def test_the_vocabulary_names_nodes_that_sqlglot_has():
    nodes = {node.key for node in vars(exp).values() if isinstance(node, type) and issubclass(node, exp.Expr)}
    assert (sql_vocabulary.SYNTAX | sql_vocabulary.WRITES) - nodes == set()


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_write_is_false_and_what_is_not_known_is_neither(dialect):
    assert reads_only("select a, count(*), date_trunc('day', b), sum(c) from t where d = 'x' group by 1", dialect)
    assert not reads_only("delete from t where a = 1", dialect)
    assert not verdict_of(reads_only, "select tickets.nextval", dialect)
    for sql in ("", ";", "select my_function(1)", "select from where (", "select '\0'", "select 1" + " " * 40_000):
        assert verdict_of(reads_only, sql, dialect) is None


@pytest.mark.parametrize(
    "sql",
    [
        "select 1 /*! into outfile 'a' */",
        "select 1 /*M! , sleep(9) */",
        "select /*+ set_var(a=1) */ 1",
        "select 1 --1; delete from t",
        "select 1 ---1; delete from t",
        "select @a := 1",
        "select 1 into @a",
        "select * from t lock in share mode",
        "select get_lock('a', 1)",
        "select 'a\\'; delete from t; -- '",
    ],
)
def test_what_mysql_would_run_is_not_accepted(sql):
    assert not verdict_of(reads_only, sql, "mysql")


def test_a_statement_that_makes_the_parser_backtrack_is_given_up():
    assert verdict_of(reads_only, "select 1 from t" + " join t" * 40, "postgres") is None


def test_a_statement_is_never_logged(caplog):
    assert verdict_of(reads_only, "vacuum 'a secret'", "postgres") is None
    assert caplog.text == ""
