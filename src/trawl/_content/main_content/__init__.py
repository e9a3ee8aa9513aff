"""Finding what a page is about.

`outline` cuts the page into blocks of text, `features` describes each in numbers, `model` gives
each a probability, `selection` chooses the blocks, and `pruning` removes the others from a copy
of the tree. `extract` runs them in turn. Only the page itself is read, so the result is the same
in any crawl.
"""
