"""Alembic's environment for the plain install. It writes a script, which pycbf runs or prints."""

from alembic import context

from pycbf.store import scripts

context.configure(dialect_name="postgresql", version_table_schema="cbf", transactional_ddl=False)
context.get_context().impl.static_output(scripts.read("requirements.sql", "plain.sql"))
context.run_migrations()
