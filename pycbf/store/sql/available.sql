SELECT v.version FROM pg_available_extension_versions AS v WHERE v.name = 'cbf' AND v.version = %s;
