SELECT version_num FROM cbf.alembic_version;
