from pathlib import Path

import click


@click.command()
@click.argument("job", type=Path)
def status(job: Path) -> None:
    """Show how far a job has come."""
    import trio

    from trawl._api import views
    from trawl._cli._summary import count, job_rows
    from trawl._content.text import printable

    found = trio.run(views.status, job)
    counts = found.statistics
    state = "running" if found.running else "stopped" if counts.pending else "finished"
    total = count(counts.done + counts.pending, "URL")
    click.secho(f"{printable(str(job))}: {state}, {counts.done:,} of {total} done", bold=True)
    for row in job_rows(counts):
        click.echo(row)
    if found.retryable and not found.running:
        click.echo(f"`trawl retry` would try {count(found.retryable, 'URL')} again.")
