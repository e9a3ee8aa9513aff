"""What became of the outputs, in words."""

from trawl._api.outputs import Written
from trawl._cli._summary import count
from trawl._content.text import printable, shorten
from trawl._outputs.record import as_text


def output_lines(written: Written) -> list[str]:
    lines = []
    if written.unmatched_select is not None:
        lines.append(f"The selector {written.unmatched_select} of --select matched on no page.")
    if written.items is not None:
        lines.append(f"Wrote {count(written.items, 'item')}.")
    if written.unwritten_items:
        emitted = count(written.unwritten_items, "item")
        lines.append(f"Plugins emitted {emitted} at the end, which only --items FILE writes:")
        lines += [shorten(f"  {as_text(row)}", 200) for row in written.first_unwritten]
    if written.damaged:
        lines.append(
            f"{count(written.damaged, 'page')} could not be read from the job, and "
            "failed as `damaged`."
        )
    if written.failed:
        lines.append(f"{count(written.failed, 'page')} could not be written, and failed.")
    if written.uncompared:
        lines.append(
            f"{count(written.uncompared, 'page')} could not be compared: the earlier job's copy "
            "is damaged."
        )
    return [printable(line) for line in lines]
