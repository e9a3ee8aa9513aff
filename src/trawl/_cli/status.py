import click


@click.command()
@click.argument("job")
@click.option("--watch", is_flag=True, help="Keep showing it, until nothing works on the job.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, one line each time.")
def status(job: str, watch: bool, as_json: bool) -> None:
    """Show how far a job has come, and who works on it.

    \b
      trawl status shop.trawl --watch
      trawl status shop.trawl --json
    """
    import trio

    from trawl._api.status import show_status
    from trawl._cli._status import open_display

    with open_display(as_json=as_json, watch=watch) as show:
        trio.run(show_status, job, show, watch)
