-- Runs before either kind of install.
DO $$
DECLARE
    offered text := (SELECT coalesce(e.installed_version, e.default_version) FROM pg_available_extensions AS e WHERE e.name = 'vector');
BEGIN
    IF current_setting('server_version_num')::int < 160000 THEN
        RAISE feature_not_supported USING
            MESSAGE = format('cbf needs PostgreSQL 16 or later, and this server is %s', current_setting('server_version')),
            HINT = 'Upgrade the server.';
    ELSIF offered IS NULL THEN
        RAISE feature_not_supported USING
            MESSAGE = 'this server does not have pgvector',
            HINT = format(
                'Install it on the server (on Debian: apt install postgresql-%s-pgvector), or enable it with your host.',
                current_setting('server_version_num')::int / 10000
            );
    ELSIF string_to_array(substring(offered FROM '^\d+\.\d+'), '.')::int[] < '{0, 7}' THEN
        RAISE feature_not_supported USING
            MESSAGE = format('cbf needs pgvector 0.7 or later, and this server has %s', offered),
            HINT = 'Install a newer pgvector, then run: ALTER EXTENSION vector UPDATE';
    END IF;
END
$$;
