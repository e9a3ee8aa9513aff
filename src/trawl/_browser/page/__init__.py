"""Loading one page in a tab."""
