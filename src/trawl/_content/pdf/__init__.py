"""PDF to HTML, from which a PDF's text and Markdown are made as any page's are.

`words` asks PDFium where each word stands, and `structure` finds the headings, paragraphs, lists,
code and tables. A small file can crash PDFium or keep it busy for hours, so both run in a process
of their own, `__main__`, which `process` starts.
"""
