"""What can be run of docs/deploy without a container engine: its commands, and its query."""

import json
import re
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import psycopg
import yaml

from tests.cli.running import trawl, urls_of, write_list
from tests.postgres import PASSWORD
from trawl._browser.process.install import _PACKAGES

CHECKOUT = Path(__file__).parents[2]
DEPLOY = CHECKOUT / "docs" / "deploy"
SERVICES = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]
DEPLOYMENT, SCALED = yaml.safe_load_all((DEPLOY / "kubernetes.yaml").read_text())
DOCKERFILE = (DEPLOY / "Dockerfile").read_text().replace("\\\n", "")


def instructions(name):
    return re.findall(rf"^{name} (.*)", DOCKERFILE, re.MULTILINE)


async def test_the_commands_crawl_a_list_and_the_scaler_follows_the_queue(
    postgres, site, other_site
):
    here = f"{postgres.host}:{postgres.port}"
    [pod] = DEPLOYMENT["spec"]["template"]["spec"]["containers"]
    scaler = SCALED["spec"]["triggers"][0]["metadata"]
    database = SERVICES["db"]["environment"]["POSTGRES_DB"]
    postgres.query(f"DROP DATABASE IF EXISTS {database}")  # the manual's examples use it too
    postgres.query(f"CREATE DATABASE {database}")
    assert f"@{scaler['host']}/" in pod["args"][1]

    def ask_as_keda_does():
        url = f"postgresql://{scaler['userName']}@{here}/{scaler['dbName']}"
        with psycopg.connect(url, password=PASSWORD, sslmode=scaler["sslmode"]) as connection:
            return connection.execute(scaler["query"]).fetchall()

    async def run(arguments):
        moved = [re.sub("@[^/]*", f"@{here}", word).removeprefix("/") for word in arguments]
        ran = await trawl(*moved, env={scaler["passwordFromEnv"]: PASSWORD})
        assert ran.status == 0, ran.stderr
        return ran

    urls = []
    for round, worker in enumerate([SERVICES["worker"]["command"], pod["args"]]):
        many = [site.add(f"/{round}/{n}", "<title>Fine</title>") for n in range(7)]
        urls += write_list([*many, other_site.add(f"/{round}", "<title>Fine</title>")])
        await run(SERVICES["submit"]["command"])
        assert ask_as_keda_does() == [(4 + 1,)]  # --per-host, and the other host
        await run(worker)
        assert ask_as_keda_does() == [(0,)]
    assert urls_of((await run(SERVICES["export"]["command"])).records) == sorted(urls)


def test_the_image_gets_all_that_it_takes_to_build_trawl_and_to_browse(tmp_path):
    for line in instructions("COPY"):
        *sources, target = shlex.split(line)
        target = tmp_path / target.removeprefix("/")
        target.mkdir(parents=True, exist_ok=True)
        for source in (CHECKOUT / name for name in sources):
            if source.is_dir():
                shutil.copytree(source, target, dirs_exist_ok=True)
            else:
                shutil.copy(source, target)
    offline = ("--no-deps", "--no-build-isolation", "--no-index", "--disable-pip-version-check")
    subprocess.run([sys.executable, "-m", "pip", "wheel", *offline, "./source"], check=True)
    with zipfile.ZipFile(next(tmp_path.glob("trawl-*.whl"))) as wheel:
        assert {"trawl/_cli/commands.py", "trawl_plugins/seo.py"} <= set(wheel.namelist())

    init = json.loads(instructions("ENTRYPOINT")[0])[0]
    browser = _PACKAGES["apt-get"].split()[-3:]
    assert {init, *browser} <= set(instructions("RUN")[0].split())
