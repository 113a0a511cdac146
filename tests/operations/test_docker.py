"""What the compose file's containers run, run without them."""

import json
import os
import subprocess
import sys

import yaml

from tests.conftest import ROOT
from tests.operations.helpers import wait_for
from tests.support.api import Api, ids


def test_the_compose_files_commands_reach_a_recommendation_and_keep_it_in_sync(admin):
    services = yaml.safe_load((ROOT / "docker/compose.yaml").read_text())["services"]
    assert all((ROOT / service["build"]["dockerfile"]).is_file() for service in services.values())
    [script] = [mount.split(":")[0] for mount in services["db"]["volumes"] if "initdb.d" in mount]
    admin.execute((ROOT / "docker" / script).read_text())

    environment = {name: value for name, value in os.environ.items() if not name.startswith(("PG", "PYCBF"))}
    environment |= services["worker"]["environment"] | {"PGHOST": admin.info.host, "PGDATABASE": admin.info.dbname}
    demo, worker = ([sys.executable, "-m", "pycbf.cli", *services[name]["command"]] for name in ("demo", "worker"))
    assert f"CMD {json.dumps(services['worker']['command'])}" in (ROOT / "docker/worker.Dockerfile").read_text()

    with subprocess.Popen(worker, env=environment) as process:
        try:
            assert "Recommended" in subprocess.check_output(demo, env=environment, text=True)
            admin.execute("""
                INSERT INTO demo_data.movies (id, title, description, genres)
                SELECT 1000, 'Remake', description, genres FROM demo_data.movies WHERE id = 1
            """)
            wait_for(lambda: ids(Api(admin, "demo").similar_items(1, 1)) == [1000])
        finally:
            process.terminate()
    assert process.returncode == 0
