"""What the commands do with their options, in this process."""

from trawl._api.jobs import worker_config
from trawl._api.outputs import Outputs
from trawl._api.runner import CrawlRunner
from trawl._config.settings import Config


async def run(sources, options):
    config = Config.parse(options)
    runner = CrawlRunner(config, sources, outputs=Outputs(config.output, config.changed))
    await runner.run()
    return runner


async def submit(sources, options):
    return await CrawlRunner(Config.parse(options), sources).submit()


async def worker(job, renderer=None, **options):
    return CrawlRunner(await worker_config(job, Config.parse(options)), renderer=renderer)


async def work(job, renderer=None):
    await (await worker(job, renderer)).work()
